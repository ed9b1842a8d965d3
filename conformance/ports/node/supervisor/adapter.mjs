// The requests of spec/supervisor.md.

import { setImmediate as nextRound } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { ManualClock } from "./clock.mjs";
import { Supervisor } from "./supervisor.mjs";

export const capabilities = ["test-agent", "manual-timers", "view-size"];
export const extensions = ["envelope", "supervisor-defaults"];

const ROUNDS_TO_SETTLE = 5;
const TEST_AGENT = fileURLToPath(new URL("test-agent.mjs", import.meta.url));

let supervisor = null;
let clock = null;
const workers = new Map(); // From the suite's name to `{ handle, ended }`.
const views = new Map();

const handleOf = (name) => workers.get(name).handle;

async function readSockets() {
  for (let round = 0; round < ROUNDS_TO_SETTLE; round++) await nextRound();
}

export async function busy() {
  if (supervisor) await readSockets();
  return false;
}

export async function reset() {
  await supervisor?.killAll();
  supervisor = null;
  workers.clear();
  views.clear();
}

export const handlers = {
  "supervisor.agent": () => ({ command: [process.execPath, TEST_AGENT] }),
  "supervisor.open"({ folder, manual, start_ms, heartbeat_ms, lost_ms, stage_ms }) {
    clock = manual ? new ManualClock() : null;
    const times = { startMs: start_ms, heartbeatMs: heartbeat_ms, silenceMs: lost_ms, stageMs: stage_ms };
    supervisor = new Supervisor({ folder, clock, ...times });
  },
  "supervisor.advance": ({ ms }) => clock.advance(ms, readSockets),
  "supervisor.start"({ worker, command, trust }) {
    const handle = supervisor.start(command, trust);
    workers.set(worker, { handle, ended: [] });
    return handle.ready;
  },
  "supervisor.run"({ worker, text }) {
    const { handle, ended } = workers.get(worker);
    const turn = handle.run(text);
    turn.ended.then((end) => ended.push({ request_id: turn.id, ...end }));
    return { request_id: turn.id };
  },
  "supervisor.approve": ({ worker, request_id, approval_id }) => handleOf(worker).approve(request_id, approval_id),
  "supervisor.reject": ({ worker, request_id, approval_id, feedback }) =>
    handleOf(worker).reject(request_id, approval_id, feedback),
  "supervisor.cancel": ({ worker, request_id }) => handleOf(worker).cancel(request_id),
  "supervisor.shutdown": ({ worker }) => handleOf(worker).shutdown(),
  "supervisor.status"({ worker }) {
    const { handle, ended } = workers.get(worker);
    const { state, approval, reason } = handle;
    const { code, signal, forced } = handle.exit ?? {};
    return { state, ended, approval_id: approval?.id, plan: approval?.plan, reason, exit_code: code, signal, forced };
  },
  "supervisor.watch": ({ worker, view, size }) => void views.set(view, handleOf(worker).watch(size)),
  "supervisor.read": ({ view }) => ({ events: views.get(view).read(), dropped: views.get(view).dropped }),
  "supervisor.unwatch": ({ view }) => views.get(view).close(),
};
