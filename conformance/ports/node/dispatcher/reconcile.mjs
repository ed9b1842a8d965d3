// What becomes of a PROVISIONING row that nobody is working on (DSP-31, DSP-32).

import { isSafeWid } from "../registry/changes.mjs";
import { ageReached } from "../registry/time.mjs";
import { sessionTitle } from "./messages.mjs";
import { hasDelivered } from "./results.mjs";

/** `{ action, reason, sessionId }` for a row whose `owner` is "own" or "dead". */
export function reconcile(dispatcher, row, owner, { table, sessions, deliverableOf }) {
  const { provisioningStaleMs, recover } = dispatcher.settings.watch;
  const start = dispatcher.startOf(row);
  if (owner === "own" && !ageReached(start, dispatcher.clock.now(), provisioningStaleMs)) return { action: "leave" };
  if (!sessions) return { action: "leave" };

  const { sessionId, doubtful } = match(row, start, table, sessions);
  if (sessionId) return { action: "promote", reason: "found", sessionId };
  if (doubtful) return { action: "alert", reason: "doubtful: no session is surely its own" };
  const deliverable = deliverableOf(row.wid);
  if (deliverable.kind === "unknown") return { action: "leave" };
  if (hasDelivered(deliverable)) return { action: "promote", reason: "has-delivered", sessionId: row.get("sess") };
  if (owner === "dead" && sessions.size === 0 && !recover) {
    return { action: "alert", reason: "unproven: the host lists no session" };
  }
  return { action: "fail", reason: "never-started" };
}

function match(row, start, table, sessions) {
  if (row.get("sess")) return sessions.has(row.get("sess")) ? { sessionId: row.get("sess") } : {};
  if (start === null) return { doubtful: true };
  const parent = row.get("parent");
  const named = new Set(table.rows.map((each) => each.get("sess")));
  const isOurs = ({ title }) => String(title).startsWith(sessionTitle(row.wid, ""));
  const isAnothers = (session) => {
    const wid = /^([^·]+)·/.exec(session.title ?? "")?.[1];
    return wid && !isOurs(session) && (isSafeWid(wid) || table.takenWids.includes(wid));
  };
  const candidates = [...sessions.values()]
    .filter((session) => parent && session.parentSessionId === parent && (session.updatedAt ?? -1) >= start)
    .filter((session) => !named.has(session.sessionId) && !isAnothers(session));
  if (candidates.length === 1 && isOurs(candidates[0])) return { sessionId: candidates[0].sessionId };
  return { doubtful: candidates.length > 0 };
}
