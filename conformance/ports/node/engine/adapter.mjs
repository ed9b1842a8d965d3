// The requests of spec/engine.md. Only a wait for the lock stays in flight, and the lock's adapter reports that.

import { join } from "node:path";
import { actingAs, liveness } from "../lock/processes.mjs";
import { Engine } from "./engine.mjs";
import { logTo } from "./log.mjs";
import { recover } from "./recovery.mjs";
import { toolsOf } from "./tools.mjs";
import { Watchdog } from "./watchdog.mjs";

export const capabilities = [
  "pid", "clock", "lone-surrogates", "liveness", "lock-file", "lock-timeout", "mailbox-cap",
  "watchdog-logs", "watchdog-timer",
];
export const extensions = [
  "stop-worker", "verdict-without-recipient", "late-receipts", "wait-for-agent", "careful-adoption", "kept-answers",
];

let engine, tools, watchdog, stopWatching, time;
const waits = new Map();

export function reset() {
  engine?.stopRetrying();
  stopWatching?.();
  engine = tools = watchdog = stopWatching = undefined;
  waits.clear();
}

const agentOf = (suite) => async (session, text) => (await suite.call("engine.turn", { session, text })).reply;

function open(args, suite) {
  time = args.now;
  const now = () => time;
  const [log, alert] = args.logs ? ["watcher.log", "alerts.log"].map((name) => logTo(join(args.dir, name), now)) : [];
  engine = new Engine({
    path: args.path,
    resultsFolder: join(args.dir, "results"),
    host: args.host,
    prefix: args.prefix,
    agent: args.agent ? agentOf(suite) : null,
    mailboxCap: args.mailbox_cap,
    lockSettings: { timeoutMs: args.lock_timeout_ms },
    holdOutcomes: args.hold_outcomes,
    retryMs: args.retry_ms,
    warn: alert,
    self: actingAs(args.pid),
    now,
    probe: (owner) => args.liveness[owner.pid] ?? liveness(owner),
  });
  tools = toolsOf(engine);
  watchdog = new Watchdog(engine, { graceMs: args.grace_ms, maxRetries: args.max_retries, log });
}

export const handlers = {
  "engine.open": open,
  "engine.attach": (_, suite) => void (engine.agent = agentOf(suite)),
  "engine.clock": ({ now }) => void (time = now),
  "engine.session": ({ title, workspace }) => ({ id: engine.sessions.add({ title, workspace }) }),
  "engine.tools": () => ({ tools: tools.map(({ name, schema }) => ({ name, schema })) }),
  "engine.tool": async ({ name, input }) => ({ output: await tools.find((tool) => tool.name === name).call(input) }),
  "engine.poll": ({ session }) => ({ messages: engine.mailbox.poll(session) }),
  "engine.pending": ({ session }) => ({ count: engine.mailbox.pending(session) }),
  "engine.purge": ({ session }) => engine.mailbox.purge(session),
  async "engine.recv"({ session, name }) {
    waits.set(name, new AbortController());
    return { message: await engine.mailbox.recv(session, waits.get(name).signal) };
  },
  "engine.abort": ({ name }) => waits.get(name)?.abort(),
  "engine.stop_driver": ({ session }) => engine.stopDriver(session),
  "engine.release_session": ({ session }) => engine.releaseSession(session),
  "engine.shutdown": () => engine.shutdown(),
  "engine.release": () => engine.release(),
  "engine.tick": () => watchdog.round(),
  "engine.watch": ({ interval_ms }) => void (stopWatching = watchdog.start(interval_ms)),
  async "engine.recover"(args) {
    const audited = [];
    await recover(engine, { env: { CELESTEA_WORKER_RECOVER: args.switch }, audit: ({ wid }) => audited.push(wid) });
    return { audited };
  },
};
