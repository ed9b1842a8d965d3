// Acting, under the lock, on a decision that was made before it was taken.

import { ownerTokens } from "../registry/changes.mjs";
import { Refusal } from "../registry/refusal.mjs";

// Engines in one process have the same pid, so there the host is part of the owner.
const identity = (row) =>
  [row.status, row.startedAt, row.get("sess"), row.retries, row.owner, row.inst, row.get("host")].join("\t");

export const isAsJudged = (row, judged) => identity(row) === identity(judged);

/** The row as it is in `table`. Refuses unless that is still the row that was `judged` (ENG-39, ENG-48). */
export function asJudged(table, judged) {
  const row = table.only(judged.wid);
  if (!isAsJudged(row, judged)) throw new Refusal("moved", `${row.wid} has changed`);
  return row;
}

/** Makes `self` the owner of a row that was `judged` to have a dead one (ENG-46). */
export function claim(table, self, judged, now) {
  const lease = `${self.pid}@${Math.floor(now / 1000)}`;
  return table.replace(asJudged(table, judged).with({ tokens: { ...ownerTokens(self), lease, claimed: lease } }));
}
