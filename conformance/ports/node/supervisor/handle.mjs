// What a supervisor knows of one worker, and the commands that its caller can give.

import { randomUUID } from "node:crypto";
import { Refusal } from "../registry/refusal.mjs";
import { Child } from "./child.mjs";
import { realClock } from "./clock.mjs";
import { deferred } from "./deferred.mjs";
import { Listener } from "./listener.mjs";
import { View } from "./view.mjs";

const LAST_WORDS_MS = 500; // SUP-23 allows a second.
const OUTCOMES = { turn_completed: "completed", turn_failed: "failed", turn_cancelled: "cancelled" };

export class Handle {
  workerId = randomUUID();
  state = "STARTING";
  /** `{ id, plan }`, while one waits. */
  approval = null;
  /** Why the handle failed, if it did. */
  reason = null;

  #settings;
  #listener = new Listener();
  #child;
  #channel;
  #views = new Set();
  #turn = null; // The active one.
  #timers = new Map();
  #ready = deferred();
  #final = deferred();

  /** Resolves at READY. Rejects as `start-failed` if the handle becomes final first (SUP-4, SUP-10). */
  ready = this.#ready.promise;
  /** Resolves when the handle is final. */
  final = this.#final.promise;

  constructor(command, trust, settings) {
    this.#settings = settings;
    this.#live(command, trust);
  }

  /** `{ code, signal, forced }`, once the process has been reaped. */
  get exit() {
    return this.#child?.exit ?? null;
  }

  /** Begins a turn. `ended` resolves to `{ outcome, text }`. Nothing here waits, so no two can begin (SUP-2). */
  run(text) {
    this.#require("READY", "IDLE");
    const id = randomUUID();
    this.#channel.send("run_turn", id, { text });
    this.#turn = { id, approvalIds: new Set(), ended: deferred(), cancel: null };
    this.#enter("RUNNING");
    return { id, ended: this.#turn.ended.promise };
  }

  approve(requestId, approvalId) {
    this.#answer("approve", requestId, approvalId);
  }

  reject(requestId, approvalId, feedback) {
    this.#answer("reject", requestId, approvalId, { feedback });
  }

  /** Resolves when the turn has its outcome (SUP-16 to SUP-19). */
  async cancel(requestId) {
    if (!this.#turn || requestId !== this.#turn.id) throw new Refusal("stale");
    this.#require("RUNNING", "WAITING_APPROVAL");
    const turn = this.#turn;
    if (!turn.cancel) {
      this.#channel.send("cancel_turn", randomUUID(), { target_request_id: requestId });
      turn.cancel = deferred();
      this.#enter("RUNNING");
      this.#setTimer("cancel", this.#settings.stageMs, () => {
        turn.cancel.reject(new Refusal("cancel-timeout"));
        this.#stop("cancel-timeout");
      });
    }
    await turn.cancel.promise;
  }

  /** Resolves when the handle is final (SUP-24, SUP-25). */
  shutdown() {
    this.#stop(null);
    return this.final;
  }

  /** A shutdown that goes straight to its last stage. */
  kill() {
    this.#child?.signal("SIGKILL");
    return this.shutdown();
  }

  watch(size) {
    return new View(this.#views, size);
  }

  /** The process's whole life. Every way of ending leads through here, so there is one clean-up (SUP-25, SUP-27). */
  async #live(command, trust) {
    const { folder, startMs, heartbeatMs, stderr } = this.#settings;
    let cause;
    try {
      this.#listener.open(folder, this.workerId, (channel) => this.#admit(channel));
      const { path: socket, token } = this.#listener;
      const record = { socket, worker_id: this.workerId, token, trust, heartbeat_ms: heartbeatMs };
      this.#child = new Child(command, record, stderr);
      this.#setTimer("start", startMs, () => this.#stop("start-timeout"));
      await this.#child.exited;
      this.#stop("exited");
    } catch (error) {
      cause = error;
      this.#stop("cannot-start");
    }
    this.#clearTimers();
    if (this.#channel) {
      // A tool that is out of reach may hold the connection open (SUP-23).
      const clearTimer = realClock.after(LAST_WORDS_MS, () => this.#channel.close());
      await this.#channel.ended;
      clearTimer();
      this.#channel.close();
    }
    if (this.#turn) this.#endTurn("lost");
    await this.#child?.endTools();
    this.#listener.close(); // Again, in case its folder could not be removed before (SUP-27).
    this.#enter(this.reason ? "FAILED" : "STOPPED");
    this.#ready.reject(new Refusal("start-failed", this.reason ?? "shut down", { cause }));
    this.#final.resolve();
  }

  #admit(channel) {
    this.#channel = channel;
    channel.onMessage = (message) => this.#receive(message);
    channel.onEnd = (code) => this.#stop(code); // SUP-21, SUP-22
    this.#clearTimer("start");
    this.#enter("READY");
    this.#noteSignOfLife();
    this.#ready.resolve();
  }

  #receive({ type, request_id: requestId, payload }) {
    this.#noteSignOfLife();
    if (type === "ready" || type === "stopped") return this.#unexpected();
    if (requestId !== this.#turn?.id) return; // A heartbeat, or about another turn (SUP-13).
    if (type === "event") this.#views.forEach((view) => view.show(payload));
    else if (type === "approval_request") this.#ask(payload);
    else this.#endTurn(OUTCOMES[type], payload.reply ?? payload.error);
  }

  /** SUP-20 */
  #noteSignOfLife() {
    if (!this.#stopping) this.#setTimer("silence", this.#settings.silenceMs, () => this.#stop("silent"));
  }

  /** SUP-21. Once the handle is STOPPING, `stopped` has been asked for, and later causes change nothing (SUP-25). */
  #unexpected() {
    if (!this.#stopping) this.#channel.stopReading("unexpected-message");
  }

  /** SUP-14 to SUP-16 */
  #ask({ approval_id: id, plan }) {
    const { approvalIds, cancel } = this.#turn;
    if (this.#stopping || cancel || approvalIds.has(id)) return;
    if (this.approval) return this.#unexpected();
    approvalIds.add(id);
    this.#enter("WAITING_APPROVAL", { id, plan });
  }

  #answer(type, requestId, approvalId, extra) {
    if (!this.approval || approvalId !== this.approval.id || requestId !== this.#turn.id) throw new Refusal("stale");
    this.#channel.send(type, randomUUID(), { target_request_id: requestId, approval_id: approvalId, ...extra });
    this.#enter("RUNNING");
  }

  #endTurn(outcome, text) {
    this.#turn.ended.resolve({ outcome, text });
    this.#turn.cancel?.resolve();
    this.#turn = null;
    this.#clearTimer("cancel");
    if (!this.#stopping) this.#enter("IDLE");
  }

  /** Makes the process exit, for a failure's `reason` or for a shutdown's null. The first cause decides (SUP-25). */
  #stop(reason) {
    if (this.#stopping) return;
    this.reason = reason;
    this.#enter("STOPPING");
    this.#clearTimers();
    this.#listener.close();
    if (!this.#channel) return this.#child?.signal("SIGKILL"); // It cannot be asked.
    const { stageMs } = this.#settings;
    this.#child.noteTools();
    this.#channel.send("shutdown");
    this.#setTimer("stage", stageMs, () => {
      this.#child.signal("SIGTERM");
      this.#setTimer("stage", stageMs, () => this.#child.signal("SIGKILL"));
    });
  }

  get #stopping() {
    return ["STOPPING", "STOPPED", "FAILED"].includes(this.state);
  }

  /** SUP-1 */
  #require(...states) {
    if (!states.includes(this.state)) throw new Refusal("wrong-state", `the worker is ${this.state}`);
  }

  /** Every change of state voids the approval (SUP-15). */
  #enter(state, approval = null) {
    this.state = state;
    this.approval = approval;
  }

  #setTimer(name, ms, task) {
    this.#clearTimer(name);
    this.#timers.set(name, this.#settings.clock.after(ms, task));
  }

  #clearTimer(name) {
    this.#timers.get(name)?.();
  }

  #clearTimers() {
    this.#timers.forEach((clear) => clear());
  }
}
