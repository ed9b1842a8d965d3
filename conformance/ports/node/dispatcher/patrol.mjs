// Rounds, which turn evidence into verdicts (DSP-21 to DSP-30).

import { ageEvidence, decide, repeated } from "../engine/verdict.mjs";
import { ageReached } from "../registry/time.mjs";
import { Aftermath } from "./aftermath.mjs";
import { sessionState } from "./host.mjs";
import { reconcile } from "./reconcile.mjs";
import { retry, retryEvidence } from "./retry.mjs";

export class Patrol {
  #dispatcher;
  #aftermath;
  #inRound = false;
  #alerted = new Map(); // By wid, why a row was last left with an alert.
  #foreignLeft = 0;

  constructor(dispatcher) {
    this.#dispatcher = dispatcher;
    this.#aftermath = new Aftermath(dispatcher);
  }

  /** Runs a round, unless one is running. Never throws (DSP-53). */
  async round() {
    if (this.#inRound) return;
    this.#inRound = true;
    try {
      await this.#judgeAll();
      await this.#serveAll();
    } catch (error) {
      this.#dispatcher.alert(`the round failed: ${error?.message ?? error}`);
    } finally {
      this.#inRound = false;
    }
  }

  async #judgeAll() {
    const dispatcher = this.#dispatcher;
    const table = dispatcher.readTable();
    for (const wid of dispatcher.roster.newlyLost(table)) {
      dispatcher.alert(`${wid} may still be at work, but the table has no row of it with an owner`); // DSP-54
    }
    const { unfinished } = dispatcher.launcher;
    const open = table.rows.filter((row) => !row.terminal);
    const rows = this.#judgeable(table, open.filter((row) => !unfinished.has(row.wid)));
    const sessions = rows.length > 0 || unfinished.size > 0 ? await this.#listSessions() : null;
    const evidence = { table, sessions, deliverableOf: dispatcher.results.deliverables(table.takenWids) };
    const left = new Set(open.filter((row) => row.status === "RUNNING" && !row.isOwn(dispatcher.self)));
    const judging = this.#each(rows, async (row) => {
      const judge = row.status === "RUNNING" ? judgeRunning : reconcile;
      const decision = judge(dispatcher, row, row.isOwn(dispatcher.self) ? "own" : "dead", evidence);
      if (await this.#act(row, decision, evidence.deliverableOf)) left.delete(row);
    });
    await Promise.all([judging, sessions && dispatcher.launcher.makeUp()]);
    if (left.size !== this.#foreignLeft) dispatcher.log(`foreign RUNNING rows left alone: ${left.size}`); // DSP-38
    this.#foreignLeft = left.size;
  }

  /** DSP-22 */
  #judgeable(table, rows) {
    const several = repeated(table.rows.map((row) => row.wid));
    return rows.filter((row) => !several.has(row.wid) && this.#dispatcher.ownerOf(row) !== "other");
  }

  #listSessions() {
    return this.#dispatcher.host.sessions().catch((error) => {
      this.#dispatcher.log(`the list of sessions is unknown: ${error.message}`);
      return null;
    });
  }

  /** Resolves to whether the decision was one to change the row. */
  async #act(row, { action, reason, sessionId }, deliverableOf) {
    const dispatcher = this.#dispatcher;
    const { wid } = row;
    if (action === "leave") return false;
    if (action === "alert") {
      if (this.#alerted.get(wid) !== reason) dispatcher.alert(`${wid} is left ${row.status}: ${reason}`); // DSP-29
      this.#alerted.set(wid, reason);
      return false;
    }
    this.#alerted.delete(wid);
    if (action === "promote") {
      await dispatcher.revise(row, { tokens: { sess: sessionId }, event: "start" });
      dispatcher.log(`${wid} RUNNING: ${reason}`);
    } else if (action === "retry") {
      await retry(dispatcher, row, (current, why) => this.#close(current, "fail", why, { kind: "none" }));
    } else {
      await this.#close(row, action, reason, deliverableOf(wid));
    }
    return true;
  }

  async #close(row, event, reason, deliverable) {
    const dispatcher = this.#dispatcher;
    const tokens = this.#aftermath.dues(row, event, deliverable);
    const { status } = await dispatcher.revise(row, { tokens, event, reason });
    (status === "DONE" ? dispatcher.log : dispatcher.alert)(`${row.wid} ${status}: ${reason}`);
  }

  /** Sends the receipts, and then archives, for this round's verdicts and for earlier ones (DSP-29, DSP-37). */
  async #serveAll() {
    const [dispatcher, aftermath] = [this.#dispatcher, this.#aftermath];
    const table = dispatcher.readTable();
    const pending = table.rows.filter((row) => aftermath.awaitsReceipt(row) || aftermath.awaitsArchiving(row));
    const own = [];
    await this.#each(this.#judgeable(table, pending), async (row) => {
      own.push(row.isOwn(dispatcher.self) ? row : await dispatcher.revise(row, {})); // An empty edit only claims.
    });
    if (own.length === 0) return;
    const deliverableOf = dispatcher.results.deliverables(table.takenWids);
    await this.#each(own, (row) => aftermath.sendReceipt(row, deliverableOf(row.wid)));
    await this.#each(own, (row) => aftermath.archive(row));
  }

  /** Trouble with one row keeps no other waiting (DSP-21). */
  #each(rows, work) {
    const report = (row, error) => this.#dispatcher.log(`${row.wid} is left for a later round: ${error.message}`);
    return Promise.all(rows.map((row) => work(row).catch((error) => report(row, error))));
  }
}

/** DSP-24, DSP-28, DSP-29 */
function judgeRunning(dispatcher, row, owner, { sessions, deliverableOf }) {
  const { graceMs, recover } = dispatcher.settings.watch;
  const evidence = {
    owner,
    session: sessionState(sessions, row, owner === "own"),
    deliverable: deliverableOf(row.wid),
    recovering: recover,
    age: ageEvidence(ageReached(dispatcher.startOf(row), dispatcher.clock.now(), graceMs)),
  };
  const decision = decide(evidence);
  // Sidecars are read only now, so that one which cannot be read delays no other verdict.
  if (decision.action === "retry") return decide({ ...evidence, retry: retryEvidence(dispatcher, row) });
  const orphanLeft = owner === "dead" && ["leave", "alert"].includes(decision.action);
  return orphanLeft ? { action: "alert", reason: `its owner is dead (${decision.rule})` } : decision;
}
