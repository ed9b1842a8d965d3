// A clock has one method: `after(ms, task)` sets a timer, and returns the function that clears it.

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const realClock = {
  // Node's timers can fire a little early, and fire at once if they are too long. So the time is checked (SUP-20).
  after(ms, task) {
    const due = performance.now() + ms;
    const left = () => Math.max(0, Math.min(due - performance.now(), LONGEST_TIMER_MS));
    let timer = setTimeout(wake, left());
    let immediate;
    function wake() {
      if (left() > 0) timer = setTimeout(wake, left());
      else immediate = setImmediate(task); // Node reads its sockets first, and that may clear the timer (SUP-36).
    }
    return () => {
      clearTimeout(timer);
      clearImmediate(immediate);
    };
  },
};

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
