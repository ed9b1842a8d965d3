// Deals with this engine's rows that no driver will close (ENG-31 to ENG-38).

import { every } from "../lock/timers.mjs";
import { ageReached, parseStamp } from "../registry/time.mjs";
import { listDeliverables } from "./deliverables.mjs";
import { ageEvidence, decide, repeated, retriesUsedUp } from "./verdict.mjs";

export class Watchdog {
  #engine;
  #graceMs;
  #maxRetries;
  #log;
  #alerted = new Set();
  #rounds = Promise.resolve();

  /** `log` takes a text, as a function of log.mjs does. Alerts go to the engine's `warn`. */
  constructor(engine, { graceMs, maxRetries, log } = {}) {
    this.#engine = engine;
    this.#graceMs = graceMs ?? 600_000; // ENG-38
    this.#maxRetries = maxRetries ?? 2;
    this.#log = log ?? (() => {});
  }

  /** Runs rounds on a timer, until the engine shuts down or the function that this returns is called. */
  start(everyMs = 30_000) {
    const tell = (error) => this.#engine.warn(`A round of the watchdog failed: ${error?.message ?? error}`); // ENG-55
    let round = null; // Rounds that fall due during this one are dropped, or they would pile up behind a busy lock.
    const tick = () => {
      if (this.#engine.isShutDown) stop();
      else round ??= this.round().catch(tell).finally(() => (round = null));
    };
    const stop = every(everyMs, tick, { unref: true });
    return stop;
  }

  /** Runs a round, once the one before it has ended, even by failing (ENG-54). */
  round() {
    const judgeAll = () => this.#judgeAll();
    return (this.#rounds = this.#rounds.then(judgeAll, judgeAll));
  }

  async #judgeAll() {
    const engine = this.#engine;
    await engine.outcomes.retry(); // ENG-51
    if (engine.isShutDown) return;
    const { rows, takenWids } = engine.ledger.view();
    const several = repeated(rows.map((row) => row.wid));
    const deliverableOf = listDeliverables(engine.resultsFolder, takenWids);
    const judge = (row) =>
      decide({
        owner: several.has(row.wid) ? "other" : "own",
        session: engine.isRunning(row) ? "running" : "ended",
        deliverable: deliverableOf(row.wid),
        age: ageEvidence(ageReached(parseStamp(row.startedAt), engine.now(), this.#graceMs)),
        retry: this.#retryEvidence(row),
      });
    const running = rows.filter((row) => row.status === "RUNNING" && engine.owns(row));
    await Promise.all(running.map((row) => this.#act(row, judge(row)))); // All at once, so that they share a write.
  }

  /** ENG-34, ENG-35 */
  #retryEvidence(row) {
    if (retriesUsedUp(row, this.#maxRetries)) return "used-up";
    if (!this.#engine.hasBrief(row.wid)) return "no-brief";
    return this.#engine.agent ? "ready" : "no-agent";
  }

  async #act(row, { action, reason }) {
    if (action === "leave") return;
    if (action === "alert") return this.#alertOnce(`${row.wid} cannot be judged: ${reason} (${row.startedAt})`);
    const engine = this.#engine;
    const moved = await (action === "retry" ? engine.retry(row) : engine.close(row, { event: action, reason }));
    if (!moved) return;
    const line = `${row.wid} ${action === "retry" ? `retry ${moved.retries}` : moved.status}: ${reason}`;
    this.#log(line);
    if (action === "fail") engine.warn(line);
    if (engine.sessions.serves(row)) await engine.releaseSession(row.get("sess")); // ENG-36, ENG-49
  }

  #alertOnce(text) {
    if (!this.#alerted.has(text)) this.#engine.warn(text);
    this.#alerted.add(text);
  }
}
