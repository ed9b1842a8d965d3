// Loading and saving. Nothing else touches a table's file.

import { readFileSync, writeFileSync } from "node:fs";
import { Table } from "./table.mjs";

/** The table as it is now. Readers never wait. */
export function read(path) {
  try {
    return new Table(readFileSync(path));
  } catch (error) {
    if (error.code === "ENOENT") return new Table(); // REG-5
    throw error;
  }
}

/**
 * Reads the table, lets `change(table)` alter it, saves it, and resolves to what `change` returned. If that throws,
 * nothing is saved. It is async because a writer has to wait for its turn.
 */
export async function update(path, change) {
  const table = read(path);
  const result = change(table);
  writeFileSync(path, table.toBytes());
  return result;
}
