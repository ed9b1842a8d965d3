// A clock has one method: `after(ms, task)` sets a timer, and returns the function that clears it.

import { after } from "../lock/timers.mjs";

export const realClock = { after };

/** A clock for tests, on which time passes only by `advance`. */
export class ManualClock {
  #now = 0;
  #timers = new Set();

  after(ms, task) {
    const timer = { due: this.#now + ms, task };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Fires each timer on the way at its own time. `settle` is awaited before the first, and after each. */
  async advance(ms, settle) {
    const end = this.#now + ms;
    for (;;) {
      await settle();
      const [next] = [...this.#timers].sort((a, b) => a.due - b.due);
      if (!next || next.due > end) break;
      this.#timers.delete(next);
      this.#now = next.due;
      next.task();
    }
    this.#now = end;
  }
}
