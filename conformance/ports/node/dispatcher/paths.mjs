// Paths and files that someone else chose.

import { constants, fstatSync, openSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { withOpen } from "../lock/files.mjs";

const LEADS_NOWHERE = ["ENOENT", "ENOTDIR", "ELOOP"];

/** Whether a wid can be a file's name. Rows that others wrote may have any wid (DSP-9). */
export const isFileName = (wid) => !/[/\\\0]|^\.\.?$/.test(wid) && Buffer.byteLength(wid) <= 255;

/** `path` with the symbolic links resolved in as much of it as exists. Throws if an error may hide a link. */
export function resolveLinks(path) {
  if (dirname(path) === path) return path;
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (!LEADS_NOWHERE.includes(error.code)) throw error;
    return join(resolveLinks(dirname(path)), basename(path));
  }
}

/** Whether `path` is `folder` or lies in it. Both must be resolved. */
export const isWithin = (folder, path) => join(path, sep).startsWith(join(folder, sep));

/** Whether the resolved `path` surely lies in one of `folders`. */
export const isWithinAny = (folders, path) =>
  folders.some((folder) => attempt(() => isWithin(resolveLinks(folder), path)));

/** The bytes of a regular file of at most `maxBytes`, or null if it is anything else. Never waits for a pipe. */
export function readRegular(path, maxBytes = Infinity) {
  return withOpen(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), (fd) => {
    const stats = fstatSync(fd);
    return stats.isFile() && stats.size <= maxBytes ? readFileSync(fd) : null;
  });
}
