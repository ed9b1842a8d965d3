// The library for writing workers (SUP-32 to SUP-34).

import { connect, Socket } from "node:net";
import { json } from "node:stream/consumers";
import { setImmediate as nextRound } from "node:timers/promises";
import { every } from "../lock/timers.mjs";
import { Channel } from "./channel.mjs";
import { deferred } from "./deferred.mjs";

const MAX_ERROR_LENGTH = 10_000; // So that any error fits in a frame.

/**
 * Serves this process's supervisor, and ends the process when that is over. Each turn calls
 * `agent({ text, trust, signal, emit, ask })`, which gives the reply or throws, and may be async.
 *
 *   signal            is aborted when the turn is cancelled or abandoned. The agent must then end soon.
 *   emit(kind, data)  shows an event.
 *   ask(plan)         resolves to `{ approved, feedback }`, or rejects when `signal` is aborted.
 */
export async function serve(agent) {
  const fd = Number(process.env.MUSTER_STARTUP_FD);
  delete process.env.MUSTER_STARTUP_FD;
  const record = await json(new Socket({ fd, writable: false })); // The descriptor closes at its end.
  new Worker(agent, record);
}

class Worker {
  #agent;
  #trust;
  #channel;
  #turn = null; // The active one.
  #approvalsAsked = 0;

  constructor(agent, { socket, worker_id: workerId, token, trust, heartbeat_ms: heartbeatMs }) {
    this.#agent = agent;
    this.#trust = trust;
    this.#channel = new Channel(connect(socket), workerId, "worker");
    this.#channel.onMessage = (message) => this.#receive(message);
    this.#channel.onEnd = () => this.#exit(1);
    this.#channel.send("ready", null, { token });
    every(heartbeatMs, () => this.#channel.send("heartbeat"));
  }

  #receive({ type, request_id: requestId, payload }) {
    const turn = this.#turn;
    if (type === "shutdown") return this.#shutDown();
    if (type === "run_turn") return turn || this.#run(requestId, payload.text);
    if (payload.target_request_id !== turn?.id) return;
    if (type === "cancel_turn") return turn.controller.abort();
    if (payload.approval_id !== turn.approval?.id) return;
    turn.approval.resolve({ approved: type === "approve", feedback: payload.feedback });
    turn.approval = null;
  }

  async #run(id, text) {
    const turn = (this.#turn = { id, controller: new AbortController(), approval: null });
    const { signal } = turn.controller;
    signal.addEventListener("abort", () => turn.approval?.reject(signal.reason));
    const send = (type, payload) => void (this.#turn === turn && this.#channel.send(type, id, payload));
    const emit = (kind, data = null) => send("event", { kind, data });
    const ask = async (plan) => {
      signal.throwIfAborted();
      if (turn.approval) throw new Error("an approval is already waiting"); // SUP-21
      const approvalId = `A${++this.#approvalsAsked}`;
      send("approval_request", { approval_id: approvalId, plan });
      turn.approval = { id: approvalId, ...deferred() };
      return turn.approval.promise;
    };
    try {
      send("turn_completed", { reply: await this.#agent({ text, trust: this.#trust, signal, emit, ask }) });
    } catch (error) {
      if (signal.aborted) send("turn_cancelled");
      else send("turn_failed", { error: String(error).slice(0, MAX_ERROR_LENGTH).toWellFormed() });
    }
    this.#turn = null;
  }

  async #shutDown() {
    this.#channel.onMessage = () => {};
    this.#channel.onEnd = () => this.#exit(0);
    // Only an agent that stops at once gets to say `turn_cancelled`, which means that its work has stopped (SUP-34).
    this.#turn?.controller.abort();
    await nextRound();
    this.#turn = null;
    this.#channel.send("stopped");
    await this.#channel.flush();
    this.#exit(0);
  }

  #exit(status) {
    this.#turn?.controller.abort();
    process.exit(status);
  }
}
