// Views of workers and of sessions (DSP-39 to DSP-41).

import { attempt } from "../lock/attempt.mjs";
import { checkArguments } from "./arguments.mjs";
import { invalid, missing } from "./failure.mjs";
import { sessionState } from "./host.mjs";
import { sessionTitle } from "./messages.mjs";

const USAGE_GROUPS = ["tokenUsage", "contextPressure", "contextBreakdown", "sessionStats"];

const LIST_TYPES = { all: "boolean", includeDead: "boolean" };
const USAGE_TYPES = { sessionId: "string" };

/** With no caller, no row is in the domain. */
export const inDomain = (row, caller) => Boolean(caller) && (row.get("source") ?? row.get("report_to")) === caller;

export async function listWorkers(dispatcher, input, caller) {
  const { all = false, includeDead = true } = checkArguments(input, LIST_TYPES);
  const rows = dispatcher.readTable().rows.filter((row) => !row.get("deleted") && (all || inDomain(row, caller)));
  const sessions = await dispatcher.host.sessions().catch(() => null);
  const workers = rows
    .map((row) => ({ row, start: dispatcher.startOf(row) ?? Number.MIN_SAFE_INTEGER }))
    .sort((a, b) => a.start - b.start)
    .reverse() // The sort is stable, so of equal instants the later line is now first.
    .map(({ row }) => describe(dispatcher, row, sessions))
    .filter(({ state }) => includeDead || state === "running");
  return { domain: caller, all, count: workers.length, workers };
}

function describe({ sidecars, self }, row, sessions) {
  const { wid, status, startedAt } = row;
  const name = attempt(() => sidecars.read(wid, "taskname"));
  const state = sessionState(sessions, row, row.isOwn(self));
  return {
    wid,
    status,
    startedAt,
    sessionId: row.get("sess"),
    workspace: row.get("ws"),
    title: name ? sessionTitle(wid, name) : wid,
    state: state === "running" || state === "unknown" ? state : "gone",
  };
}

export async function reportUsage({ host }, input, caller) {
  const { sessionId = caller } = checkArguments(input, USAGE_TYPES);
  if (!sessionId) throw invalid("sessionId required");
  const session = (await host.sessions()).get(sessionId);
  if (!session) throw missing(`there is no session ${sessionId}`);
  const { running, blank, agentPreset, projections } = session;
  return {
    sessionId,
    running: running === true,
    blank: blank === true,
    agentPreset: agentPreset ?? undefined,
    asOfSeq: projections?.asOfSeq ?? undefined,
    usage: Object.fromEntries(USAGE_GROUPS.map((group) => [group, projections?.values?.[group] ?? null])),
  };
}
