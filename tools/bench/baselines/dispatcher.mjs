// A round in which every worker still runs, and list_workers, written the plain way.
import fs from "node:fs";
import path from "node:path";
import { input, parse, time, token } from "./table.mjs";

const [table, work] = process.argv.slice(2);
const items = parse(input()).map((row) => ({ sessionId: token(row, "sess"), running: row.status === "RUNNING" }));
const listSessions = () => new Map(items.map((item) => [item.sessionId, item]));

function round() {
  const sessions = listSessions();
  const own = parse(input()).filter((row) => row.status === "RUNNING" && token(row, "proc") === "4000");
  return own.filter((row) => !sessions.get(token(row, "sess"))?.running);
}

function list(caller) {
  const sessions = listSessions();
  return parse(input())
    .filter((row) => !caller || (token(row, "source") ?? token(row, "report_to")) === caller)
    .map((row) => {
      const name = fs.readFileSync(path.join(path.dirname(table), "workspaces", row.wid, ".taskname"), "utf8");
      const sessionId = token(row, "sess");
      const state = sessions.get(sessionId)?.running ? "running" : "gone";
      const { wid, status, started_at: startedAt } = row;
      return { wid, status, sessionId, title: `${wid}·${name}`, workspace: token(row, "ws"), startedAt, state };
    })
    .sort((a, b) => (a.startedAt < b.startedAt ? 1 : -1));
}

time({ round, own: () => list("session-boss0"), all: () => list() }[work], items.length > 10_000 ? 3 : 15);
