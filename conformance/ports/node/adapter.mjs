// The transport of spec/adapter.md. It serves each `<profile>/adapter.mjs` beside it, which exports:
//
//   handlers      { [op]: (args, suite) => result }, which may be async. No result means {}. To refuse, throw an
//                 error with the name "Refusal" and a `code`. `await suite.call(op, args)` makes a callback.
//   capabilities  optional: a list of names.
//   extensions    optional: a list of names.
//   busy()        optional, may be async: whether work is in flight. Promises that can already run need not count.
//   reset()       optional, may be async: discards all that the case made.

import { existsSync, readdirSync } from "node:fs";
import { createInterface } from "node:readline";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

const adapterOf = (profile) => new URL(`${profile}/adapter.mjs`, import.meta.url);
const profiles = readdirSync(new URL(".", import.meta.url)).filter((name) => existsSync(adapterOf(name)));
const adapters = await Promise.all(profiles.map((profile) => import(adapterOf(profile))));
const declared = (list) => [...new Set(adapters.flatMap((adapter) => adapter[list] ?? []))];

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

let lastCall = 0;

/** The suite, as one case sees it. Once the case has ended, its leftover work can no longer reach the next one. */
class Suite {
  #unanswered = new Map();
  #ended = false;

  call(op, args) {
    return new Promise((resolve, reject) => {
      if (this.#ended) return;
      this.#unanswered.set(++lastCall, { resolve, reject });
      send({ call: lastCall, op, args });
    });
  }

  answer({ call, result, error }) {
    const caller = this.#unanswered.get(call);
    this.#unanswered.delete(call);
    if (error == null) caller?.resolve(result ?? {});
    else caller?.reject(new Error(error));
  }

  end() {
    this.#ended = true;
    this.#unanswered.clear();
  }
}

let suite = new Suite();

function hello() {
  const [capabilities, extensions] = [declared("capabilities"), declared("extensions")];
  return { protocol: 1, name: "muster-node", pid: process.pid, profiles, capabilities, extensions };
}

async function settle() {
  await nextTurn();
  while ((await Promise.all(adapters.map((adapter) => adapter.busy?.()))).some(Boolean)) await sleep(1);
}

async function reset() {
  suite.end();
  suite = new Suite();
  await Promise.all(adapters.map((adapter) => adapter.reset?.()));
}

const handlers = Object.assign({ __proto__: null, hello, settle, reset }, ...adapters.map((each) => each.handlers));

async function serve({ id, op, args }) {
  try {
    if (!handlers[op]) throw new Error(`unknown op: ${op}`);
    send({ id, result: (await handlers[op](args, suite)) ?? {} });
  } catch (error) {
    if (error?.name === "Refusal") send({ id, refused: error.code, message: error.message });
    else send({ id, error: error?.stack ?? String(error) });
  }
}

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const message = JSON.parse(line);
    if ("call" in message) suite.answer(message);
    else serve(message); // Not awaited, since requests overlap.
  })
  .on("close", async () => {
    await nextTurn();
    await reset();
    process.stdout.write("", () => process.exit());
  });
