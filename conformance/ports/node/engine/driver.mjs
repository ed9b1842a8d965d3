// The background task that runs one worker's turns (ENG-17 to ENG-21).

import { attempt } from "../lock/attempt.mjs";

const HINT = "\n\nYour last answer is reported for you when this turn ends. You need send no receipt.";

export class Driver {
  #engine;
  #task;
  #stopping = new AbortController();

  /** `task` is `{ wid, name, brief }`. `row` is the worker's as it was saved, and the verdict applies to no other. */
  constructor(engine, task, row) {
    this.#engine = engine;
    this.#task = task;
    this.row = row;
    this.session = row.get("sess");
  }

  /** Resolves once the driver has been stopped, and no turn is in progress. */
  async run() {
    const { signal } = this.#stopping;
    const outcome = await this.#turn(this.#task.brief + (this.row.get("report_to") ? HINT : ""));
    if (!signal.aborted) await this.#engine.outcomes.conclude({ task: this.#task, row: this.row, ...outcome });
    for (let mail; (mail = await this.#engine.mailbox.recv(this.session, signal)) && !signal.aborted; ) {
      await this.#turn(mail.content);
    }
  }

  /** No further turn begins, and the outcome of one in progress is ignored. */
  stop() {
    this.#stopping.abort();
  }

  async #turn(text) {
    try {
      const answer = await this.#engine.agent(this.session, text, this.#stopping.signal);
      return { failure: null, answer: answer == null ? null : String(answer) };
    } catch (error) {
      // An agent may throw anything, even a value that has no text (INV-8).
      return { failure: attempt(() => String(error?.message ?? error)) ?? "", answer: null };
    }
  }
}
