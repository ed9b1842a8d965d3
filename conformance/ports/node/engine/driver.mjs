// The background task that runs one worker's turns (ENG-17 to ENG-21).

import { attempt } from "../lock/attempt.mjs";
import { asJudged } from "./claim.mjs";
import { writeReport } from "./reports.mjs";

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
    if (!signal.aborted) await this.#conclude(outcome);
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
      return { failure: String(error?.message ?? error), answer: null };
    }
  }

  /** The report, then the verdict, then the receipt (ENG-19). */
  async #conclude({ failure, answer }) {
    const { ledger, resultsFolder } = this.#engine;
    // A task that was called off leaves no report, which could be taken for that of whoever has the wid now.
    if (this.row.get("report_to") && attempt(() => asJudged(ledger.view(), this.row))) {
      try {
        writeReport(resultsFolder, this.#task, { failure, answer });
      } catch (error) {
        failure ??= `receipt-not-written: ${error.message}`;
      }
    }
    await this.#engine.close(this.row, { event: failure === null ? "finish" : "fail", reason: failure ?? "", answer });
  }
}
