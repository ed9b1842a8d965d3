// The session host, any of whose calls may fail (DSP-4, DSP-5).

import { after } from "../lock/timers.mjs";
import { Failure } from "./failure.mjs";

const CANCEL = { kind: "user", keepInbox: true, waitMs: 5000 }; // DSP-42

export function hostFailure(name, reason) {
  return new Failure("host", name === "workspace" ? "workspace.create" : `sessions.${name}`, reason);
}

export class Host {
  #send;
  #timeoutMs;
  #deadlines = new Set();

  /** `send(name, args)` makes a call in the host's own protocol. `timeoutMs()` says how long to wait for it. */
  constructor(send, timeoutMs) {
    this.#send = send;
    this.#timeoutMs = timeoutMs;
  }

  /** Resolves to the call's result, or throws a Failure with the host's reason. */
  async call(name, args = {}) {
    let clearDeadline;
    const late = new Promise((_, reject) => {
      clearDeadline = after(this.#timeoutMs(), () => reject(new Error("the host did not answer in time"))); // DSP-65
    });
    this.#deadlines.add(clearDeadline);
    try {
      return (await Promise.race([this.#send(name, args), late])) ?? {};
    } catch (error) {
      throw hostFailure(name, String(error?.message ?? error).toWellFormed());
    } finally {
      clearDeadline();
      this.#deadlines.delete(clearDeadline);
    }
  }

  /** For a call whose failure stops nothing: resolves to `{ result }` or `{ error }`. */
  tryCall(name, args) {
    return this.call(name, args).then((result) => ({ result }), (error) => ({ error }));
  }

  async prompt(sessionId, text) {
    const { accepted, reason } = await this.call("prompt", { sessionId, text, mode: "queue" });
    if (accepted !== true) throw hostFailure("prompt", String(reason ?? "the prompt was not accepted").toWellFormed());
  }

  /** Cancels a session's turn. Resolves to false only if the host answers that it goes on (DSP-27, DSP-45). */
  async stop(sessionId) {
    return (await this.tryCall("cancel", { sessionId, ...CANCEL })).result?.idle !== false;
  }

  /** The sessions by id. Throws unless the list is sure to be whole. */
  async sessions() {
    const { items, partial } = await this.call("sessions");
    const hasId = (item) => typeof item?.sessionId === "string" && item.sessionId !== "";
    if (partial === true || !Array.isArray(items) || !items.every(hasId)) {
      throw hostFailure("sessions", "the host's list of sessions is partial or malformed");
    }
    return new Map(items.map((item) => [item.sessionId, item]));
  }

  /** Drops the timers of unanswered calls, which would keep the process alive. */
  close() {
    this.#deadlines.forEach((clear) => clear());
  }
}

/** The evidence `session` of ENG-31, where `sessions` is null if the list is unknown (DSP-5, DSP-24). */
export function sessionState(sessions, row, isOwn) {
  if (!sessions || (!isOwn && !row.get("sess"))) return "unknown";
  const session = sessions.get(row.get("sess"));
  if (session?.running === true) return "running";
  return session || sessions.size === 0 ? "ended" : "absent";
}
