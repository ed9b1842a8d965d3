// An engine's way to its table. It saves changes in order, and keeps those that it cannot save (ENG-40, ENG-41).
//
// It remembers changes, never rows: a change is a function of a table, which alters it or throws a Refusal. It is run
// again on the bytes under the lock for each try, so the disk always wins (LCK-1).

import { attempt } from "../lock/attempt.mjs";
import { after } from "../lock/timers.mjs";
import { Refusal } from "../registry/refusal.mjs";
import { read, update } from "../registry/store.mjs";
import { Table } from "../registry/table.mjs";

export class Ledger {
  #path;
  #lockSettings;
  #retryMs;
  #lastSeen;
  #waiting = []; // Changes whose callers have no answer yet.
  #owed = []; // Changes that were acknowledged, and are not on disk.
  #writes = Promise.resolve();
  #clearTimer;
  #retrying = true;

  /** With no `path`, the table is in memory. Refuses if the file cannot be read. */
  constructor(path, lockSettings, retryMs) {
    this.#path = path;
    this.#lockSettings = lockSettings;
    this.#retryMs = retryMs;
    this.#lastSeen = path ? read(path) : new Table();
  }

  /** A copy of the table as it is now, or as it was last seen, with the changes that are owed to it. */
  view() {
    if (this.#path) this.#lastSeen = attempt(() => read(this.#path)) ?? this.#lastSeen;
    const table = new Table(this.#lastSeen.toBytes());
    for (const { change } of this.#owed) outcomeOf(change, table);
    return table;
  }

  /**
   * Resolves to `{ refusal }`, or to `{ result, unsaved }`, where `unsaved` is the error that kept the change from the
   * disk. If such a change is refused later, `onDropped` gets the refusal. Changes that come together share a write.
   */
  commit(change, onDropped = () => {}) {
    return new Promise((resolve) => {
      this.#waiting.push({ change, onDropped, resolve });
      this.#writes = this.#writes.then(() => this.#waiting.length > 0 && this.#write());
    });
  }

  /** Tries to save what is owed, if anything is. */
  async flush() {
    if (this.#owed.length > 0) await this.commit(nothing);
  }

  /** Ends the tries on a timer. */
  stopRetrying() {
    this.#retrying = false;
    this.#clearTimer?.();
  }

  async #write() {
    this.#clearTimer?.();
    let entries, outcomes, saved;
    const applyAll = (table) => {
      entries = [...this.#owed, ...this.#waiting];
      outcomes = entries.map(({ change }) => outcomeOf(change, table));
      saved = table;
    };
    try {
      if (this.#path) await update(this.#path, applyAll, this.#lockSettings);
      else applyAll(this.#lastSeen);
    } catch (error) {
      return this.#owe(error);
    }
    this.#lastSeen = saved;
    const owed = this.#owed.splice(0).length;
    this.#waiting.splice(0, entries.length - owed);
    outcomes.forEach((outcome, index) => {
      if (index >= owed) entries[index].resolve(outcome);
      else if (outcome.refusal) entries[index].onDropped(outcome.refusal);
    });
  }

  #owe(unsaved) {
    const table = this.view();
    for (const entry of this.#waiting.splice(0)) {
      const outcome = outcomeOf(entry.change, table);
      if (!outcome.refusal && entry.change !== nothing) this.#owed.push(entry);
      entry.resolve({ ...outcome, unsaved });
    }
    if (!this.#retrying || this.#owed.length === 0) return;
    this.#clearTimer = after(this.#retryMs, () => this.flush(), { unref: true }); // ENG-70
  }
}

/** The change that only brings about a write. */
const nothing = () => {};

/** An error in one change must not cost the others their write, so it counts as that change's refusal. */
function outcomeOf(change, table) {
  try {
    return { result: change(table) };
  } catch (error) {
    return { refusal: error instanceof Refusal ? error : new Refusal("internal", error.message, { cause: error }) };
  }
}
