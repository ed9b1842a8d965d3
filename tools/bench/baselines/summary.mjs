import { input, parse, time, token } from "./table.mjs";

const bytes = input();
time(() => {
  const counts = {};
  for (const row of parse(bytes).filter((row) => token(row, "proc") === process.argv[3])) {
    const state = row.status === "RUNNING" ? token(row, "state") : "ended";
    counts[row.status] = (counts[row.status] ?? 0) + 1;
    counts[state] = (counts[state] ?? 0) + 1;
  }
});
