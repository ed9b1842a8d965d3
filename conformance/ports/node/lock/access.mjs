// Giving a new file the owner, the ACL and the mode of the one that it replaces.

import { execFileSync } from "node:child_process";
import { fchmodSync, fchownSync } from "node:fs";
import { Refusal } from "../registry/refusal.mjs";
import { attempt } from "./attempt.mjs";

/** `old` is `{ path, stats }`, and `fresh` is `{ path, fd }` (LCK-18, LCK-25, LCK-26). */
export function copyAccess(old, fresh) {
  const { uid, gid, mode } = old.stats;
  // Each is tried alone, since a user who may not give a file away may still set its group.
  attempt(() => fchownSync(fresh.fd, -1, gid));
  attempt(() => fchownSync(fresh.fd, uid, -1));
  if (process.platform === "linux" && groupExceedsOthers(mode)) copyAcl(old.path, fresh.path);
  fchmodSync(fresh.fd, mode & 0o7777); // Last, since a change of owner may clear some of its bits.
}

const groupExceedsOthers = (mode) => ((mode >> 3) & ~mode & 0o7) !== 0;

/** Node cannot reach a file's attributes, and GNU cp can. */
function copyAcl(from, to) {
  try {
    execFileSync("cp", ["--attributes-only", "--preserve=mode", "--", from, to], { stdio: "pipe" });
  } catch (error) {
    throw new Refusal("io-error", `the ACL of ${from} cannot be copied: ${error.message}`, { cause: error });
  }
}
