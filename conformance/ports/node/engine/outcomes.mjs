// From the end of a brief turn to its report, its verdict and its receipt (ENG-19, ENG-50, ENG-51).
//
// An outcome is `{ task, row, failure, answer }`. `row` is as it was judged, and `failure` is null if the turn
// returned. It gains `reported`, `receipted` and `told` once those have been done, so that none is done twice.

import { after } from "../lock/timers.mjs";
import { isAsJudged } from "./claim.mjs";
import { writeReport } from "./reports.mjs";

export class Outcomes {
  #engine;
  #holding;
  #retryMs;
  #closing = false;
  #held = new Map(); // By wid.
  #clearTimer = null;

  /** With `holding`, an outcome that cannot reach the disk is kept, and tried again every `retryMs`. */
  constructor(engine, holding, retryMs) {
    this.#engine = engine;
    this.#holding = holding;
    this.#retryMs = retryMs;
  }

  isHeld(wid) {
    return this.#held.has(wid);
  }

  /** The report, then the verdict, then the receipt. */
  async conclude(outcome) {
    const { row, answer, receipted } = outcome;
    let { failure } = outcome;
    try {
      this.#report(outcome);
    } catch (error) {
      const why = `receipt-not-written: ${error.message}`;
      if (failure === null && this.#mayHold) return this.#hold(outcome, why);
      this.#engine.warn(`${row.wid} has no report: ${error.message}`);
      if (row.get("report_to") || this.#holding) failure ??= why; // Otherwise no report is needed (ENG-20).
    }
    // The row may be as it was judged again by the time of the write, and would then be DONE with no report.
    if (failure === null && !outcome.reported && this.#mayHold) return this.#hold(outcome, "its row has changed");
    await this.#engine.close(row, {
      event: failure === null ? "finish" : "fail",
      reason: failure ?? "",
      answer,
      receipted,
      // A verdict that could not be saved at first has had its receipt by the time that it is dropped (ENG-40).
      onDropped: (refusal, { late }) => this.#hold({ ...outcome, receipted: receipted || late }, refusal.message),
    });
  }

  /** Tries each held outcome again. */
  async retry() {
    const outcomes = [...this.#held.values()];
    this.#held.clear();
    this.#stopTimer();
    await Promise.all(outcomes.map((outcome) => this.conclude(outcome)));
  }

  /** Holds nothing from now on, so that the next try is the last. */
  stopHolding() {
    this.#closing = true;
    this.#stopTimer();
  }

  #stopTimer() {
    this.#clearTimer?.();
    this.#clearTimer = null;
  }

  get #mayHold() {
    return this.#holding && !this.#closing;
  }

  /** If the wid has any other row, there is no report, since it would count for that row (ENG-16, ENG-40). */
  #report(outcome) {
    const { task, row, reported } = outcome;
    if (reported || !this.#rowsOf(row.wid).every((each) => isAsJudged(each, row))) return;
    writeReport(this.#engine.resultsFolder, task, outcome);
    outcome.reported = true;
  }

  #hold(outcome, why) {
    const { wid } = outcome.row;
    if (this.#rowsOf(wid).some((row) => row.terminal)) return; // To lose a race for a verdict is normal.
    if (!this.#mayHold) return this.#engine.warn(`The verdict on ${wid} was dropped: ${why}`);
    if (!outcome.told) this.#engine.warn(`The outcome of ${wid} is held until it can be saved: ${why}`);
    this.#held.set(wid, { ...outcome, told: true });
    // A timer that is running stays, or a stream of new outcomes would put off the old ones for ever (ENG-70).
    this.#clearTimer ??= after(this.#retryMs, () => this.retry(), { unref: true });
  }

  #rowsOf(wid) {
    return this.#engine.ledger.view().rows.filter((row) => row.wid === wid);
  }
}
