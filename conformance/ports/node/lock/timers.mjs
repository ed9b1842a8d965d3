// Timers of any length, on the monotonic clock. Node's own can fire a little early, and fire at once if they are set
// to 2^31 ms or more (LCK-36, DSP-65, SUP-43).

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const ROUNDS_TO_CATCH_UP = 3; // Node accepts a connection in one round of its loop, and reads it in the next.

/** Sets a timer, and returns the function that clears it. One that is `unref` does not keep the process alive. */
export function after(ms, task, { unref = false } = {}) {
  const due = performance.now() + ms;
  let timer, immediate;
  function wait() {
    const left = Math.max(0, Math.min(due - performance.now(), LONGEST_TIMER_MS));
    timer = setTimeout(() => (performance.now() < due ? wait() : catchUp(ROUNDS_TO_CATCH_UP)), left);
    if (unref) timer.unref();
  }
  // What came while the process did not run is read first, and may clear the timer (SUP-36).
  function catchUp(rounds) {
    if (rounds === 0) task();
    else immediate = setImmediate(catchUp, rounds - 1);
  }
  wait();
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

/** Like `after`, but runs `task` once in each period. Periods that pass during a pause are not made up for. */
export function every(ms, task, options) {
  let clear = after(ms, tick, options);
  function tick() {
    clear = after(ms, tick, options);
    task();
  }
  return () => clear();
}

export const sleep = (ms) => new Promise((resolve) => after(ms, resolve));
