// How a tool or a route says that it failed.

import { Refusal } from "../registry/refusal.mjs";

/** `kind` is the cause, from which a route takes its status (DSP-51). `more` are further fields of the answer. */
export class Failure extends Error {
  constructor(kind, step, message, more = {}) {
    super(message);
    Object.assign(this, { kind, step, more });
  }

  get answer() {
    return { ok: false, step: this.step, error: this.message, ...this.more };
  }
}

export const invalid = (message) => new Failure("invalid", "validate", message);
export const missing = (message) => new Failure("missing", "lookup", message);

/** Whether the table could not be read or written, as opposed to a change that it declined. */
export const isTableTrouble = (error) =>
  ["lock-timeout", "lock-lost", "io-error", "not-a-table"].includes(error.code);

export function asFailure(error) {
  if (error instanceof Failure) return error;
  if (!(error instanceof Refusal)) return new Failure("internal", "internal", error.message);
  if (error.code === "bad-value") return invalid(error.message);
  return new Failure(isTableTrouble(error) ? "table" : "conflict", "registry", error.message);
}
