// The requests of spec/dispatcher.md.

import { actingAs, liveness } from "../lock/processes.mjs";
import { every, sleep } from "../lock/timers.mjs";
import { Dispatcher } from "./dispatcher.mjs";
import { listen } from "./server.mjs";
import { invoke, TOOLS } from "./tools.mjs";

export const capabilities = [
  "pid", "clock", "zones", "liveness", "lock-file", "dispatcher-timer", "dispatcher-real-timer", "dispatcher-http",
];
export const extensions = [
  "dispatcher-reports", "dispatcher-ledger", "dispatcher-takeover", "dispatcher-guards", "dispatcher-statuses",
];

/** A clock that the suite moves. The pauses between a receipt's tries take real time, as does a `realTimer`. */
class SuiteClock {
  #time;
  #realTimer;
  #timer = null;
  pauses = 0;

  constructor(time, realTimer) {
    this.#time = time;
    this.#realTimer = realTimer;
  }

  now = () => this.#time;

  every(ms, task) {
    if (this.#realTimer) return every(ms, task);
    this.#timer = { ms, task, due: this.#time + ms };
    return () => (this.#timer = null);
  }

  advance(ms) {
    this.#time += ms;
    const timer = this.#timer;
    if (!timer || timer.due > this.#time) return;
    timer.due = this.#time + timer.ms;
    timer.task();
  }

  async sleep(ms) {
    this.pauses += 1;
    await sleep(ms);
    this.pauses -= 1;
  }
}

let dispatcher;
const servers = [];

export const busy = () => dispatcher?.clock.pauses > 0;

export function reset() {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
  dispatcher?.close();
  dispatcher = undefined;
}

function open(args, suite) {
  reset();
  dispatcher = new Dispatcher({
    settings: { ...args.settings, workerBase: args.dir },
    callHost: (name, callArgs) => suite.call(`dispatcher.${name}`, callArgs),
    self: actingAs(args.pid),
    clock: new SuiteClock(args.now, args.real_timer),
    probe: (owner) => args.liveness[owner.pid] ?? liveness(owner),
  });
}

const toolHandler = (name) => [`dispatcher.${name}`, (args) => invoke(dispatcher, name, args.arguments, args.caller)];

export const handlers = {
  "dispatcher.open": open,
  "dispatcher.configure": ({ settings }) => ({ settings: dispatcher.configure(settings) }),
  "dispatcher.advance": ({ ms }) => dispatcher.clock.advance(ms),
  "dispatcher.patrol": () => dispatcher.patrol.round(),
  async "dispatcher.listen"() {
    servers.push(await listen(dispatcher, { allowNoToken: true }));
    return { port: servers.at(-1).address().port };
  },
  ...Object.fromEntries(Object.keys(TOOLS).map(toolHandler)),
};
