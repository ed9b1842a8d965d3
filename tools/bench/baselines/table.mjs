// What existing engines do with a table, written the plain way.
import fs from "node:fs";

export function parse(bytes) {
  const rows = [];
  for (const line of bytes.toString("utf8").split("\n")) {
    const columns = line.split("\t");
    if (columns.length < 4) continue;
    const [wid, started_at, status] = columns.map((column) => column.trim());
    rows.push({ wid, started_at, status, extra: columns.slice(3).join("\t") });
  }
  return rows;
}

export function token(row, key) {
  return row.extra.split(/\s+/).find((word) => word.startsWith(`${key}=`))?.slice(key.length + 1);
}

/** Prints the best of several rounds, in seconds. The early rounds warm the compiler up. */
export function time(work, rounds = 15) {
  let best = Infinity;
  for (let round = 0; round < rounds; round++) {
    const began = performance.now();
    work(round);
    best = Math.min(best, performance.now() - began);
  }
  console.log(best / 1000);
}

export const input = () => fs.readFileSync(process.argv[2]);
