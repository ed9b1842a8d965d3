/** Counts the rows that belong to `self`, by status and by state (REG-27, REG-28). */
export function summarize(rows, self) {
  const own = rows.filter((row) => row.isOwn(self));
  const byStatus = { RUNNING: 0, DONE: 0, FAILED: 0 };
  const byState = { idle: 0, "in-turn": 0, running: 0 };
  for (const row of own) {
    byStatus[row.status] = (byStatus[row.status] ?? 0) + 1;
    const state = row.get("state");
    if (row.status === "RUNNING") byState[Object.hasOwn(byState, state) ? state : "running"] += 1;
  }
  return { total: own.length, by_status: byStatus, by_state: byState };
}
