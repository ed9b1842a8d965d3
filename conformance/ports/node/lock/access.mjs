// Giving a new file the owner, the ACL and the mode of the one that it replaces.

import { execFileSync } from "node:child_process";
import { fchmodSync, fchownSync } from "node:fs";
import { Refusal } from "../registry/refusal.mjs";

const NOT_ALLOWED = ["EPERM", "EACCES", "EINVAL", "ENOTSUP", "ENOSYS"];

/** Whether a file's ACL is kept on this system (LCK-29). */
export const keepsAcl = process.platform === "linux";

/** `old` is `{ path, stats }`, and `fresh` is `{ path, fd }` (LCK-18, LCK-25, LCK-26). */
export function copyAccess(old, fresh) {
  const { uid, gid, mode } = old.stats;
  // Each is tried alone, since a user who may not give a file away may still set its group.
  chownIfAllowed(fresh.fd, -1, gid);
  chownIfAllowed(fresh.fd, uid, -1);
  if (keepsAcl) copyAcl(old, fresh);
  fchmodSync(fresh.fd, mode & 0o7777); // Last, since a change of owner may clear some of its bits.
}

/** After any other error, such as EIO, the write is refused, since it might shut the owner out. */
function chownIfAllowed(fd, uid, gid) {
  try {
    fchownSync(fd, uid, gid);
  } catch (error) {
    if (!NOT_ALLOWED.includes(error.code)) throw error;
  }
}

const groupExceedsOthers = (mode) => ((mode >> 3) & ~mode & 0o7) !== 0;

/** Node cannot reach a file's attributes, and GNU cp can. */
function copyAcl(old, fresh) {
  try {
    execFileSync("cp", ["--attributes-only", "--preserve=mode", "--", old.path, fresh.path], { stdio: "pipe" });
  } catch (error) {
    // A machine with no GNU cp can read no ACL, and LCK-26 still lets it write a table of a mode such as 644.
    const lacksGnuCp = error.code === "ENOENT" || /option.*attributes-only/.test(error.stderr);
    if (lacksGnuCp && !groupExceedsOthers(old.stats.mode)) return;
    throw new Refusal("io-error", `the ACL of ${old.path} cannot be copied: ${error.message}`, { cause: error });
  }
}
