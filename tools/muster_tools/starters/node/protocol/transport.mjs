// Speaks the protocol of `muster spec adapter`. Written by `muster init`: do not edit.
//
// The request `registry.read` goes to the function `registry_read` of that profile's module. Requests begin in the
// order in which they arrive, and none waits for another.
import { createInterface } from "node:readline";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";

/**
 * @template T
 * @typedef {T | Promise<T>} Answer
 */

/** Throw this to decline on purpose, with a code from the spec: `throw new Refusal("wid-taken")`. */
export class Refusal extends Error {
  /** @param {string} code */
  constructor(code, message = code) {
    super(message);
    this.name = "Refusal";
    this.code = code;
  }
}

/** What a stub throws until it is filled in. */
export class NotWritten extends Error {}

// Standard output is for the protocol alone, so whatever the port prints goes to standard error.
const write = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

/** @param {object} message */
const send = (message) => write(`${JSON.stringify(message)}\n`);

let lastCall = 0;

/** The callbacks of one case. Once it has ended, work that is left over can no longer reach the suite. */
class Case {
  hasEnded = false;
  unanswered = new Map();

  /** @type {(op: string, args: object) => Promise<any>} */
  call = (op, args) =>
    new Promise((resolve, reject) => {
      if (this.hasEnded) return;
      this.unanswered.set(++lastCall, { resolve, reject });
      send({ call: lastCall, op, args });
    });

  /** @param {{ call: number, result?: object, error?: string }} answer */
  answer({ call, result, error }) {
    const caller = this.unanswered.get(call);
    this.unanswered.delete(call);
    if (error == null) caller?.resolve(result ?? {});
    else caller?.reject(new Error(error));
  }
}

/** Whether Node has an immediate or a file operation pending. */
const hasPendingWork = () => process.getActiveResourcesInfo().some((kind) => /^Immediate|^FSReq|CloseReq/.test(kind));

/** @param {string} line */
function parse(line) {
  const message = JSON.parse(line);
  // JSON has no NaN, so the suite spells it "$NaN" in the one place where it may stand.
  return message.op === "frames.encode" ? JSON.parse(line, (_, value) => (value === "$NaN" ? NaN : value)) : message;
}

/** @param {any} result */
function withBase64(result) {
  if (typeof result !== "object" || Array.isArray(result)) throw new TypeError("a result is an object, or nothing");
  const spelt = (/** @type {any} */ value) =>
    value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
  return Object.fromEntries(Object.entries(result).map(([key, value]) => [key, spelt(value)]));
}

/**
 * Answers requests until the input ends.
 * @param {{ name: string, spec?: string }} port Its name, and the version of the spec that it claims.
 * @param {Record<string, any>} profiles The module that answers for each profile.
 */
export async function serve(port, profiles) {
  const modules = Object.values(profiles);
  const messages = new Map();
  for (const profile of Object.keys(profiles)) messages.set(profile, await import(`./${profile}.mjs`));
  let current = new Case();

  function hello() {
    const declared = (/** @type {string} */ list) => [...new Set(modules.flatMap((module) => module[list] ?? []))];
    const [capabilities, extensions] = [declared("capabilities"), declared("extensions")];
    return { protocol: 1, ...port, pid: process.pid, profiles: Object.keys(profiles), capabilities, extensions };
  }

  async function settle() {
    // Two quiet turns in a row, since work can pass from what `busy` sees to what Node sees, and back.
    for (let quietTurns = 0; quietTurns < 2; ) {
      await nextTurn();
      const isBusy = (await Promise.all(modules.map((module) => module.busy?.()))).some(Boolean);
      quietTurns = isBusy || hasPendingWork() ? 0 : quietTurns + 1;
      if (isBusy) await sleep(1);
    }
  }

  async function reset() {
    current.hasEnded = true;
    current = new Case();
    await nextTurn(); // so that the port has acted on its last answers, and what they began can be discarded
    for (const module of [...modules].reverse()) await module.reset?.();
  }

  /** @type {(op: string, args: any) => any} */
  function handle(op, args) {
    const own = { hello, settle, reset }[op];
    if (own) return own();
    const [profile] = op.split(".");
    const handler = profiles[profile]?.[op.replace(".", "_")];
    if (!handler) throw new NotWritten(`${op.replace(".", "_")}, which no module of adapter.mjs exports`);
    const { bytes, Callbacks } = messages.get(profile);
    for (const key of bytes[op] ?? []) args[key] = Buffer.from(args[key], "base64");
    return handler(args, new Callbacks(current.call));
  }

  /** @param {{ id: number, op: string, args: object }} request */
  async function reply({ id, op, args }) {
    try {
      send({ id, result: withBase64((await handle(op, args)) ?? {}) });
    } catch (error) {
      if (error instanceof Refusal) send({ id, refused: error.code, message: error.message });
      else if (error instanceof NotWritten) send({ id, error: `not written yet: fill in ${error.message}` });
      else send({ id, error: String((error instanceof Error && error.stack) || error) });
    }
  }

  for await (const line of createInterface({ input: process.stdin })) {
    const message = parse(line);
    if ("call" in message) current.answer(message);
    else void reply(message);
  }
  await reset();
  write("", () => process.exit());
}
