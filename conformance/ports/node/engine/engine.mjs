// An engine: the workers of one host, with their rows, sessions and drivers. A host hands its agent `toolsOf(engine)`,
// calls `recover(engine)` at start-up, and may mount a `Watchdog`.

import { attempt } from "../lock/attempt.mjs";
import { liveness, ownerLiveness, thisProcess } from "../lock/processes.mjs";
import { addRow, moveRow, setTokens } from "../registry/changes.mjs";
import { Refusal } from "../registry/refusal.mjs";
import { formatToken } from "../registry/values.mjs";
import { asJudged, claim, isAsJudged } from "./claim.mjs";
import { listLeftoverReports } from "./deliverables.mjs";
import { Driver } from "./driver.mjs";
import { Ledger } from "./ledger.mjs";
import { Mailbox } from "./mailbox.mjs";
import { Outcomes } from "./outcomes.mjs";
import { formatReceipt } from "./reports.mjs";
import { Sessions, sessionTitle } from "./sessions.mjs";
import { oneLine, shortName } from "./text.mjs";
import { repeated } from "./verdict.mjs";

const DEFAULT_MAILBOX_CAP = 10_000;
const DEFAULT_RETRY_MS = 5000; // ENG-70

export class Engine {
  #tasks = new Map(); // By wid, until the verdict: what a retry needs (ENG-34, ENG-52).
  #drivers = new Map(); // By session, until the driver has exited.
  #launching = new Set(); // Sessions whose row is being saved.
  #adopted = new Set();
  #leftoverReports; // By wid, as they were at the start (ENG-65).
  #probe;
  #shutdown = null;

  /**
   * `path` is the table, or null. `agent(session, text, signal)` runs a turn, and may be assigned later. `self`, `now`
   * and `probe` stand for this process, the clock and LCK-5. `warn` tells a person. `holdOutcomes` is ENG-51, and
   * `retryMs` the period of ENG-70.
   */
  constructor({
    path, resultsFolder, host, prefix = "session-", agent, mailboxCap, lockSettings, holdOutcomes = true, retryMs,
    ...world
  }) {
    formatToken("host", host); // Refuses what a row cannot hold (ENG-12).
    formatToken("sess", prefix);
    Object.assign(this, { resultsFolder, host, agent });
    this.self = world.self ?? thisProcess;
    this.now = world.now ?? Date.now;
    this.warn = (text) => void attempt(() => (world.warn ?? console.warn)(oneLine(text))); // INV-8
    this.#probe = world.probe ?? liveness;
    this.ledger = new Ledger(path, lockSettings, retryMs ?? DEFAULT_RETRY_MS);
    this.outcomes = new Outcomes(this, holdOutcomes, retryMs ?? DEFAULT_RETRY_MS);
    this.mailbox = new Mailbox(mailboxCap ?? DEFAULT_MAILBOX_CAP);
    this.sessions = new Sessions(prefix);
    this.sessions.add({ id: host });
    const { rows, takenWids } = this.ledger.view();
    this.#adopt(rows.filter((row) => row.get("sess")));
    this.#leftoverReports = path ? listLeftoverReports(resultsFolder, takenWids) : new Map();
  }

  get isShutDown() {
    return this.#shutdown !== null;
  }

  isForThisHost(row) {
    return (row.get("host") ?? this.host) === this.host;
  }

  owns(row) {
    return row.isOwn(this.self) && this.isForThisHost(row);
  }

  /** ENG-42 */
  inherits(row) {
    return this.#adopted.has(row.get("sess")) && this.isForThisHost(row) && !this.owns(row);
  }

  /** "self", "alive", "dead" or "unknown". */
  ownerOf(row) {
    return ownerLiveness(row, this.self, this.#probe);
  }

  /** ENG-32, ENG-49, ENG-51 */
  isRunning(row) {
    const session = row.get("sess");
    return this.#drivers.get(session)?.row.wid === row.wid || this.#launching.has(session)
      || this.outcomes.isHeld(row.wid);
  }

  hasBrief(wid) {
    return this.#tasks.has(wid);
  }

  /** Adds a worker with these `tokens`. Resolves like `Ledger.commit`, with the row as result (ENG-10, ENG-11). */
  async spawn({ wid, brief, title, workspace, tokens }) {
    if (this.#tasks.has(wid)) return { refusal: new Refusal("wid-taken", `${wid} is still at work`) }; // ENG-52
    const report = this.#leftoverReports.get(wid);
    if (report) return { refusal: new Refusal("wid-taken", `an earlier worker left ${report}; use another wid`) };
    const task = { wid, brief, workspace, name: shortName(title, brief) };
    const now = this.now();
    return this.#launch(task, (table, driving) => {
      const all = { ...driving, host: this.host, ...tokens, title: task.name, ws: workspace };
      return addRow(table, this.self, { wid, now, tokens: all });
    });
  }

  /** Starts the worker of a `judged` row again, in a new session. Resolves to the new row, or to null (ENG-34). */
  async retry(judged) {
    const [{ wid }, now] = [judged, this.now()];
    const { result = null } = await this.#launch(this.#tasks.get(wid), (table, driving) => {
      asJudged(table, judged);
      for (const event of ["retry", "start"]) moveRow(table, this.self, { wid, event, now });
      return setTokens(table, this.self, { wid, tokens: driving });
    });
    return result;
  }

  /**
   * Gives a verdict on a row, if it is still as it was `judged`, and then sends its receipt. With `claiming`, the same
   * write takes the row from its dead owner. Resolves to the new row, or to null (ENG-25, ENG-39, ENG-46).
   * `onDropped(refusal, { late })` may deal with a verdict that is dropped, which is `late` if that is after this has
   * resolved (ENG-40). A verdict that is `receipted` already gets no second receipt.
   */
  async close(judged, { event, reason = "", answer = null, claiming = false, receipted = false, onDropped }) {
    const [{ wid }, now] = [judged, this.now()];
    onDropped ??= (refusal, { late }) => {
      // To lose a race for a verdict is normal, unlike ENG-48.
      if (late || refusal.code !== "moved") this.warn(`The verdict on ${wid} was dropped: ${refusal.message}`);
    };
    const { result: row, refusal } = await this.ledger.commit((table) => {
      if (claiming) claim(table, this.self, judged, now);
      else asJudged(table, judged);
      return moveRow(table, this.self, { wid, event, now, reason: reason.toWellFormed() });
    }, (lateRefusal) => onDropped(lateRefusal, { late: true }));
    if (refusal) {
      onDropped(refusal, { late: false });
      return null;
    }
    this.#tasks.delete(wid);
    const receiptIsDue = row.get("report_to") && event !== "stop" && !receipted;
    if (receiptIsDue) this.#sendReceipt(row, formatReceipt(row, reason, answer));
    return row;
  }

  /** ENG-21. If the brief turn has ended, and its outcome is held, that still gives the verdict (ENG-51). */
  async stopDriver(session, why = "stopped") {
    const driver = this.#drivers.get(session);
    if (!driver) return;
    this.#stop(driver);
    const { row } = driver;
    if (!this.#tasks.has(row.wid) || this.outcomes.isHeld(row.wid)) return;
    await this.close(row, { event: "fail", reason: `driver-exited: ${why}` });
  }

  /** ENG-21 */
  async releaseSession(session) {
    this.sessions.remove(session);
    this.#tellOfUnreadMail(session);
    this.mailbox.purge(session);
    await this.stopDriver(session, "session-gone");
  }

  /** ENG-22. What it cannot save is tried again on the timer, and by a further shutdown (ENG-40, ENG-70, INV-7). */
  async shutdown() {
    const isRepeated = this.isShutDown;
    this.#shutdown ??= this.#failAll();
    await this.#shutdown;
    if (isRepeated) await this.ledger.flush();
  }

  /** ENG-15 */
  async release() {
    this.mailbox.close();
    await this.shutdown();
  }

  /** Ends the tries on timers (ENG-40, ENG-51). */
  stopRetrying() {
    this.ledger.stopRetrying();
    this.outcomes.stopHolding();
  }

  #stop(driver) {
    driver.stop();
    this.#tellOfUnreadMail(driver.session);
  }

  /** ENG-57 */
  #tellOfUnreadMail(session) {
    const count = this.mailbox.pending(session);
    if (count > 0) this.warn(`${session} will not read its mail; messages left: ${count}`);
  }

  async #failAll() {
    for (const driver of this.#drivers.values()) this.#stop(driver);
    this.outcomes.stopHolding();
    const held = this.outcomes.retry(); // Not awaited yet, so that its verdicts lead the same write.
    const verdict = { event: "fail", now: this.now(), reason: "registry-shutdown" };
    // The rows are chosen under the lock, so as to take in a spawn that is still waiting for it. A later try keeps to
    // those, since the host may have a new engine by then (ENG-39).
    let chosen = null;
    const isChosen = (row) => chosen?.some((judged) => judged.wid === row.wid && isAsJudged(row, judged)) ?? true;
    const { result, unsaved } = await this.ledger.commit((table) => {
      const several = repeated(table.rows.map((row) => row.wid));
      const running = table.rows.filter((row) => row.status === "RUNNING" && this.owns(row) && !several.has(row.wid));
      for (const { wid } of running.filter(isChosen)) moveRow(table, this.self, { wid, ...verdict });
      return running;
    });
    chosen = result;
    await held;
    if (unsaved) this.warn(`The table could not be saved at shutdown: ${unsaved.message}`);
  }

  /** Has `change(table, tokens)` put a new session into the task's row, and only then makes and drives it. */
  async #launch(task, change) {
    const [id, driven] = [this.sessions.newId(), Boolean(this.agent)];
    const tokens = { sess: id, driven: driven ? "yes" : "no", state: driven ? "in-turn" : null };
    const disown = (refusal) => {
      this.warn(`${task.wid} is stopped, since its row could not be saved: ${refusal.message}`); // ENG-40
      if (this.#drivers.has(id)) this.#stop(this.#drivers.get(id));
      this.#tasks.delete(task.wid);
    };
    this.#launching.add(id);
    const outcome = await this.ledger.commit((table) => change(table, tokens), disown);
    this.#launching.delete(id);
    if (outcome.refusal) return outcome;
    this.#tasks.set(task.wid, task);
    this.sessions.add({ id, title: sessionTitle(task.wid, task.name), workspace: task.workspace, wid: task.wid });
    if (driven && !this.isShutDown) {
      const driver = new Driver(this, task, outcome.result);
      this.#drivers.set(id, driver);
      driver.run().finally(() => this.#drivers.delete(id));
    }
    return outcome;
  }

  #sendReceipt(row, content) {
    const recipient = row.get("report_to");
    if (this.sessions.has(recipient)) this.mailbox.send(recipient, { content, sender: row.wid }, { evenIfFull: true });
    else this.warn(`The receipt of ${row.wid} is lost, since there is no session ${recipient}`);
  }

  /** ENG-42 to ENG-44 */
  #adopt(rows) {
    const shared = repeated(rows.map((row) => row.get("sess")));
    for (const row of rows) {
      const id = row.get("sess");
      this.sessions.retire(id);
      const mayBeAnothers = !this.isForThisHost(row) || shared.has(id) || this.sessions.has(id);
      if (!this.sessions.isNumbered(id) || mayBeAnothers || this.ownerOf(row) === "alive") continue;
      this.sessions.add({ id, title: sessionTitle(row.wid, row.get("title")), workspace: row.get("ws"), wid: row.wid });
      this.#adopted.add(id);
    }
  }
}
