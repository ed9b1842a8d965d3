// Temporary files, and replacing a file whole.

import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, isAbsolute } from "node:path";
import { Refusal } from "../registry/refusal.mjs";
import { parsePid } from "../registry/values.mjs";
import { copyAccess } from "./access.mjs";
import { attempt } from "./attempt.mjs";
import { liveness } from "./processes.mjs";

const MAX_LINKS = 40;

/** Calls `use(fd)`, and closes the file afterwards. */
export function withOpen(fd, use) {
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/** The file that `path` names in the end, which need not exist (LCK-33). */
export function followLinks(path) {
  for (let links = 0; links < MAX_LINKS; links++) {
    if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
    const target = fs.readlinkSync(path);
    // Not `join`, which cancels a ".." against a folder that may itself be a link.
    path = isAbsolute(target) ? target : `${dirname(path)}/${target}`;
  }
  throw new Refusal("io-error", `${path} is in a loop of symbolic links`);
}

/**
 * Writes a new file beside `path`, and lets `publish(name)` give it a lasting name (LCK-15, LCK-19). It has the `mode`,
 * or else the access of the file at `path`, if `old` has the stats of that.
 */
export function withTemporary(path, { content, mode, old, durable = false }, publish) {
  const name = `${path}.tmp-${process.pid}-${randomUUID()}`;
  try {
    withOpen(fs.openSync(name, "wx", old ? 0o600 : mode), (fd) => {
      if (old) copyAccess({ path, stats: old }, { path: name, fd });
      if (mode !== undefined) fs.fchmodSync(fd, mode); // The umask may have taken bits away.
      fs.writeFileSync(fd, content);
      if (durable) fs.fsyncSync(fd); // LCK-16. On macOS, Node makes this F_FULLFSYNC.
    });
    return publish(name);
  } finally {
    attempt(() => fs.unlinkSync(name));
  }
}

/**
 * Replaces a file atomically and durably, unless `confirm` throws at the last moment (LCK-15 to LCK-18). The file keeps
 * its access, unless it is given a `mode`.
 */
export function replaceFile(path, content, { mode, confirm = () => {} } = {}) {
  const old = mode === undefined && fs.statSync(path, { throwIfNoEntry: false });
  withTemporary(path, { content, mode, old, durable: true }, (name) => {
    confirm();
    fs.renameSync(name, path);
  });
  attempt(() => withOpen(fs.openSync(dirname(path), "r"), fs.fsyncSync)); // LCK-17
}

/** Removes the temporary files that dead writers left beside `path` (LCK-34). */
export function sweepTemporaries(path) {
  const [folder, prefix] = [dirname(path), `${basename(path)}.tmp-`];
  for (const name of attempt(() => fs.readdirSync(folder)) ?? []) {
    const pid = name.startsWith(prefix) && parsePid(/^([0-9]+)-/.exec(name.slice(prefix.length))?.[1]);
    if (pid && liveness({ pid }) === "dead") attempt(() => fs.unlinkSync(`${folder}/${name}`));
  }
}
