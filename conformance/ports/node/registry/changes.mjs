// The changes that a process may make to a table. `self` is that process, as `{ pid, inst }`.
// Each returns the new row, or throws a Refusal and leaves the table as it was.

import { Refusal } from "./refusal.mjs";
import { Row } from "./row.mjs";
import { formatStamp } from "./time.mjs";
import { asciiUpperCase, cut, fold } from "./values.mjs";

const MAX_REASON = 200; // REG-40
const VERDICT_KEYS = ["ended_at", "fail"]; // REG-41
const OWNER_KEYS = ["proc", "pid", "inst"]; // REG-33
const MOVES = {
  PROVISIONING: { start: "RUNNING", fail: "FAILED" },
  RUNNING: { retry: "PROVISIONING", finish: "DONE", fail: "FAILED", stop: "STOPPED" },
};

/** REG-30 */
export const isSafeWid = (wid) => /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/.test(wid);

/** REG-30 */
export function widsClash(one, other) {
  const [a, b] = [one, other].map((wid) => `${asciiUpperCase(wid)}-`);
  return a.startsWith(b) || b.startsWith(a);
}

/** The tokens that make `self` a row's owner (REG-25, LCK-20). */
export const ownerTokens = (self) => ({ proc: self.pid, inst: self.inst });

/** REG-29 to REG-31 */
export function addRow(table, self, { wid, now, status = "RUNNING", tokens = {} }) {
  if (!isSafeWid(wid)) throw new Refusal("bad-wid", `${JSON.stringify(wid)} is not a safe wid`);
  const rival = table.takenWids.find((taken) => widsClash(taken, wid));
  if (rival) throw new Refusal("wid-taken", `the table already has ${rival}`);
  return table.append(new Row([wid, formatStamp(now), status]).with({ tokens: { ...tokens, ...ownerTokens(self) } }));
}

/** REG-32, REG-41 */
export function setTokens(table, self, { wid, tokens }) {
  const row = ownRow(table, self, wid);
  if (OWNER_KEYS.some((key) => key in tokens)) throw new Refusal("bad-value", "the owner cannot be set");
  if (row.terminal && VERDICT_KEYS.some((key) => key in tokens)) throw frozen(row);
  return table.replace(row.with({ tokens }));
}

/** REG-38 to REG-42 */
export function moveRow(table, self, { wid, event, now, reason = "" }) {
  const row = ownRow(table, self, wid);
  if (row.terminal) throw frozen(row);
  if (!Object.hasOwn(MOVES[row.status], event)) {
    throw new Refusal("illegal-move", `${wid} is ${row.status}, and cannot ${event}`);
  }
  const moved = row.with({ status: MOVES[row.status][event] });
  if (event === "retry") return table.replace(restarted(moved, self, now));
  return table.replace(moved.terminal ? ended(moved, event, now, reason) : moved);
}

/** The only row of `wid`, which must belong to `self` (REG-33). */
export function ownRow(table, self, wid) {
  const row = table.only(wid);
  if (!row.isOwn(self)) throw new Refusal("not-owner", `${wid} does not belong to process ${self.pid}`);
  return row;
}

const frozen = (row) => new Refusal("frozen", `${row.wid} is ${row.status}`);

function restarted(row, self, now) {
  if (row.retries === null) throw new Refusal("illegal-move", `${row.wid} has a malformed count of retries`);
  const tokens = { ...ownerTokens(self), retries: row.retries + 1, sess: null };
  return row.with({ startedAt: formatStamp(now), tokens });
}

function ended(row, event, now, reason) {
  const tokens = { ended_at: formatStamp(now) };
  const why = cut(fold(reason), MAX_REASON);
  if (row.get("state")) tokens.state = "idle";
  if (event === "fail") tokens.fail = why || "unspecified";
  if (event === "stop") tokens.stop = why;
  return row.with({ tokens });
}
