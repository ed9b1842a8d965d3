// Loading and saving. Nothing else touches a table's file.

import { readFileSync } from "node:fs";
import { followLinks, replaceFile } from "../lock/files.mjs";
import { withLock } from "../lock/lock.mjs";
import { Refusal } from "./refusal.mjs";
import { Table } from "./table.mjs";

const UTF_16_MARKS = ["fffe", "feff"];

/** The table as it is now. Readers take no lock, and never wait. */
export function read(path) {
  return new Table(readBytes(path));
}

/**
 * Under the lock, reads the table, lets `change(table)` alter it, and saves it (LCK-1). Resolves to what `change`
 * returned; it may be async, and if it throws, nothing is saved. `settings` may have `staleMs`, `timeoutMs` and
 * `pollMs`. Updates that wait for the lock get it in no order, so await one before another that depends on it.
 */
export async function update(path, change, settings = {}) {
  try {
    const target = followLinks(path);
    return await withLock(target, (confirm) => rewrite(target, change, confirm), settings);
  } catch (error) {
    throw asRefusal(error);
  }
}

function rewrite(path, change, confirm) {
  const before = readBytes(path);
  if (UTF_16_MARKS.includes(before.toString("hex", 0, 2))) {
    throw new Refusal("not-a-table", `${path} is in UTF-16`); // LCK-24
  }
  const table = new Table(before);
  function save(result) {
    const after = table.toBytes();
    if (!after.equals(before)) replaceFile(path, after, { confirm });
    return result;
  }
  const result = change(table);
  return result instanceof Promise ? result.then(save) : save(result);
}

function readBytes(path) {
  try {
    return readFileSync(path);
  } catch (error) {
    if (error.code === "ENOENT") return Buffer.alloc(0); // REG-5, LCK-14
    throw asRefusal(error);
  }
}

const asRefusal = (error) => (error?.syscall ? new Refusal("io-error", error.message, { cause: error }) : error);
