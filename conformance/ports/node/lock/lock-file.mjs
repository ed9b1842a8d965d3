// What a lock file says, and whether it may be broken.

import { randomUUID } from "node:crypto";
import { constants, fstatSync, openSync, readFileSync } from "node:fs";
import { threadId } from "node:worker_threads";
import { parsePid } from "../registry/values.mjs";
import { withOpen } from "./files.mjs";
import { liveness, thisProcess } from "./processes.mjs";

// Every copy of this module in a thread shares the set. Other threads cannot, so a token names its thread (LCK-13).
export const heldTokens = (globalThis[Symbol.for("muster.heldTokens")] ??= new Set());

export const newToken = () => `thread${threadId}-${randomUUID()}`;

function mayBeHeldHere(token) {
  const thread = /^thread([0-9]+)-/.exec(token)?.[1];
  return heldTokens.has(token) || (thread !== undefined && Number(thread) !== threadId);
}

/** LCK-3, LCK-20 */
export function formatLock(token) {
  const { pid, inst } = thisProcess;
  return `${pid}\t${Date.now()}\t${token}${inst ? `,inst=${inst}` : ""}\n`;
}

/** LCK-3, LCK-4, LCK-20 */
function parseLock(text) {
  const pid = parsePid(text.split(/[\t@\r\n]/, 1)[0]);
  const [token, ...marks] = (text.split(/[\r\n]/, 1)[0].split("\t")[2] ?? "").split(",");
  const inst = marks.find((mark) => mark.startsWith(`inst=${pid}:`))?.slice("inst=".length);
  return { pid, token, inst };
}

/** The lock at `path`, or null. One descriptor gives the text and the time, so that they belong together. */
export function readLock(path) {
  try {
    // Without O_NONBLOCK, a named pipe in the lock's place would stop the whole process.
    return withOpen(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), (fd) => {
      const text = readFileSync(fd, "latin1");
      return { text, modified: fstatSync(fd).mtimeMs, ...parseLock(text) };
    });
  } catch (error) {
    // Where no lock can exist, creating one fails at once, and is better than waiting (LCK-31).
    return ["ENOENT", "ENOTDIR", "ENAMETOOLONG"].includes(error.code) ? null : { unreadable: true };
  }
}

export const isSameLock = (seen, again) => seen.text === again?.text && seen.modified === again.modified;

function holderOf({ unreadable, pid, inst, token }) {
  if (unreadable) return "alive"; // LCK-31
  if (pid === null) return "nobody";
  const own = pid === thisProcess.pid && (!inst || !thisProcess.inst || inst === thisProcess.inst);
  if (own) return mayBeHeldHere(token) ? "alive" : "self";
  return liveness({ pid, inst });
}

/** LCK-7 to LCK-9 */
export function mayBreak(lock, staleMs) {
  const holder = holderOf(lock);
  if (holder === "nobody" || holder === "self") return Date.now() - Math.floor(lock.modified) >= staleMs;
  return holder === "dead";
}
