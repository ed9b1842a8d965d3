// Taking, breaking and releasing a table's lock.

import { linkSync, unlinkSync } from "node:fs";
import { Refusal } from "../registry/refusal.mjs";
import { sweepTemporaries, withTemporary } from "./files.mjs";
import { formatLock, heldTokens, isSameLock, mayBreak, newToken, readLock } from "./lock-file.mjs";
import { after, sleep } from "./timers.mjs";

const RELEASE_RETRY_MS = 250;

const waiters = new Set();

/** Whether any writer in this thread is waiting for a lock. */
export const anyWaiting = () => waiters.size > 0;

/** Makes every writer that is waiting give up, with no further try. */
export const stopWaiting = () => waiters.clear();

/**
 * Runs `work(confirm)` under the lock of the file `table`. `confirm()` refuses if the lock has been stolen (LCK-32).
 * If the lock is free and `work` is not async, all is done before this returns, and no other task finds the lock held.
 */
export async function withLock(table, work, { staleMs, timeoutMs, pollMs } = {}) {
  const path = `${table}.lock`;
  const writer = { table, staleMs: staleMs ?? 30_000, brokeLock: false };
  const token = tryLock(path, writer) ?? (await waitForLock(path, writer, timeoutMs ?? 10_000, pollMs ?? 25));
  try {
    if (writer.brokeLock) sweepTemporaries(table);
    const result = work(() => {
      if (!holds(path, token)) throw new Refusal("lock-lost", `another writer broke ${path}`);
    });
    return result instanceof Promise ? await result : result;
  } finally {
    release(path, token);
  }
}

/** LCK-8 */
async function waitForLock(path, writer, timeoutMs, pollMs) {
  const deadline = performance.now() + timeoutMs;
  waiters.add(writer);
  try {
    while (performance.now() < deadline) {
      // The pause varies, so that waiters do not keep meeting.
      await sleep(Math.max(0, Math.min(pollMs * Math.random(), deadline - performance.now())));
      if (!waiters.has(writer)) break;
      const token = tryLock(path, writer);
      if (token) return token;
    }
  } finally {
    waiters.delete(writer);
  }
  throw new Refusal("lock-timeout", `${path} is held by process ${readLock(path)?.pid ?? "unknown"}`);
}

/** One try, which gives the new lock's token, or null. A lock is broken only under its guard (LCK-10, LCK-22). */
function tryLock(path, writer) {
  const seen = readLock(path);
  if (seen) {
    const guard = `${path}.break`;
    const guardToken = mayBreak(seen, writer.staleMs) && tryLock(guard, writer);
    if (!guardToken) return null;
    try {
      if (isSameLock(seen, readLock(path))) {
        unlinkSync(path);
        writer.brokeLock = true;
      }
    } catch (error) {
      if (error.code !== "ENOENT") throw error;
    } finally {
      release(guard, guardToken);
    }
  }
  return create(path, writer.table);
}

/** The lock is born complete, and every user can read it (LCK-11). */
function create(path, table) {
  const token = newToken();
  return withTemporary(table, { content: formatLock(token), mode: 0o644 }, (temporary) => {
    try {
      linkSync(temporary, path);
    } catch (error) {
      if (error.code === "EEXIST" || error.code === "ENOENT") return null;
      throw error;
    }
    heldTokens.add(token);
    return token;
  });
}

const holds = (path, token) => readLock(path)?.token === token;

/**
 * A lock that cannot be removed refuses nothing (LCK-12, LCK-17). But no other process may break it while this one
 * lives (LCK-8), so the release is tried again: at once, and then on a timer.
 */
function release(path, token) {
  heldTokens.delete(token);
  if (tryRelease(path, token) || tryRelease(path, token)) return;
  after(RELEASE_RETRY_MS, () => release(path, token), { unref: true });
}

/** Gives whether the lock with this token is surely gone. */
function tryRelease(path, token) {
  const lock = readLock(path);
  if (lock?.token !== token) return !lock?.unreadable;
  try {
    unlinkSync(path);
    return true;
  } catch (error) {
    return error.code === "ENOENT";
  }
}
