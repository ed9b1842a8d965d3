// Deals with this engine's rows that no driver will close (ENG-31 to ENG-38).

import { ageReached, parseStamp } from "../registry/time.mjs";
import { listDeliverables } from "./deliverables.mjs";
import { ageEvidence, decide, repeated, retriesUsedUp } from "./verdict.mjs";

export class Watchdog {
  #engine;
  #graceMs;
  #maxRetries;
  #log;
  #alert;
  #alerted = new Set();
  #rounds = Promise.resolve();

  /** `log` and `alert` each take a text, as the functions of log.mjs do. */
  constructor(engine, { graceMs, maxRetries, log, alert } = {}) {
    this.#engine = engine;
    this.#graceMs = graceMs ?? 600_000; // ENG-38
    this.#maxRetries = maxRetries ?? 2;
    this.#log = log ?? (() => {});
    this.#alert = alert ?? engine.warn;
  }

  /** Runs rounds on a timer, until the engine shuts down or the function that this returns is called. */
  start(everyMs = 30_000) {
    const stop = () => clearInterval(timer);
    const timer = setInterval(() => (this.#engine.isShutDown ? stop() : this.round()), everyMs).unref();
    return stop;
  }

  /** Runs a round, once the one before it has ended. */
  round() {
    const judgeAll = () => this.#judgeAll();
    return (this.#rounds = this.#rounds.then(judgeAll, judgeAll));
  }

  async #judgeAll() {
    const engine = this.#engine;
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
    if (action === "fail") this.#alert(line);
    if (engine.sessions.serves(row)) await engine.releaseSession(row.get("sess")); // ENG-36, ENG-49
  }

  #alertOnce(text) {
    if (!this.#alerted.has(text)) this.#alert(text);
    this.#alerted.add(text);
  }
}
