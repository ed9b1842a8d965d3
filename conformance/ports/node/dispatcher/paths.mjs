// Paths and files that someone else chose.

import { constants, fstatSync, openSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { withOpen } from "../lock/files.mjs";

/** Whether a wid can be a file's name. Rows that others wrote may have any wid (DSP-9). */
export const isFileName = (wid) => !/[/\\\0]|^\.\.?$/.test(wid) && Buffer.byteLength(wid) <= 255;

/** `path` with the symbolic links resolved in as much of it as exists. */
export function resolveLinks(path) {
  if (dirname(path) === path) return path;
  return attempt(() => realpathSync.native(path)) ?? join(resolveLinks(dirname(path)), basename(path));
}

/** Whether `path` is `folder` or lies in it. Both must be resolved. */
export const isWithin = (folder, path) => join(path, sep).startsWith(join(folder, sep));

export const isWithinAny = (folders, path) => folders.some((folder) => isWithin(resolveLinks(folder), path));

/** The bytes of a regular file of at most `maxBytes`, or null if it is anything else. Never waits for a pipe. */
export function readRegular(path, maxBytes = Infinity) {
  return withOpen(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), (fd) => {
    const stats = fstatSync(fd);
    return stats.isFile() && stats.size <= maxBytes ? readFileSync(fd) : null;
  });
}
