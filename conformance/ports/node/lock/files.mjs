// Temporary files, and replacing a file whole.

import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { basename, dirname, isAbsolute } from "node:path";
import { Refusal } from "../registry/refusal.mjs";
import { parsePid } from "../registry/values.mjs";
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

/** The file that `path` names in the end, which need not exist (LCK-18). */
export function followLinks(path) {
  for (let links = 0; links < MAX_LINKS; links++) {
    if (!fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) return path;
    const target = fs.readlinkSync(path);
    // Not `join`, which cancels a ".." against a folder that may itself be a link.
    path = isAbsolute(target) ? target : `${dirname(path)}/${target}`;
  }
  throw new Refusal("io-error", `${path} is in a loop of symbolic links`);
}

/** Each is tried alone, since a user who may not give a file away may still set its group (LCK-25). */
function giveTo(fd, { uid, gid }) {
  attempt(() => fs.fchownSync(fd, -1, gid));
  attempt(() => fs.fchownSync(fd, uid, -1));
}

/** Writes a new file beside `path`, and lets `publish(name)` give it a lasting name (LCK-15, LCK-19). */
export function withTemporary(path, { content, mode, owner, durable = false }, publish) {
  const name = `${path}.tmp-${process.pid}-${randomUUID()}`;
  try {
    withOpen(fs.openSync(name, "wx", mode), (fd) => {
      if (owner) giveTo(fd, owner); // Before the mode, since this may clear some of its bits.
      if (mode !== undefined) fs.fchmodSync(fd, mode); // The umask may have taken bits away.
      fs.writeFileSync(fd, content);
      if (durable) fs.fsyncSync(fd); // LCK-16
    });
    return publish(name);
  } finally {
    attempt(() => fs.unlinkSync(name));
  }
}

/** Replaces a file atomically and durably, unless `confirm` throws at the last moment (LCK-15 to LCK-18). */
export function replaceFile(path, content, confirm = () => {}) {
  const old = fs.statSync(path, { throwIfNoEntry: false });
  withTemporary(path, { content, mode: old && old.mode & 0o7777, owner: old, durable: true }, (name) => {
    confirm();
    fs.renameSync(name, path);
  });
  attempt(() => withOpen(fs.openSync(dirname(path), "r"), fs.fsyncSync)); // LCK-17
}

/** Removes the temporary files that dead writers left beside `path` (LCK-19). */
export function sweepTemporaries(path) {
  const [folder, prefix] = [dirname(path), `${basename(path)}.tmp-`];
  for (const name of attempt(() => fs.readdirSync(folder)) ?? []) {
    const pid = name.startsWith(prefix) && parsePid(/^([0-9]+)-/.exec(name.slice(prefix.length))?.[1]);
    if (pid && liveness({ pid }) === "dead") attempt(() => fs.unlinkSync(`${folder}/${name}`));
  }
}
