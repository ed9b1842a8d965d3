// Runs workers as child processes. They share its settings, and nothing else (SUP-3).

import { tmpdir } from "node:os";
import { realClock } from "./clock.mjs";
import { Handle } from "./handle.mjs";

export class Supervisor {
  #settings;
  #handles = new Set(); // Those that are not final.

  /**
   * Sockets go beneath `folder`. The usual times are those of SUP-31. Workers' standard error is discarded, unless
   * `stderr` is the descriptor of a file for it. The host's own may be a pipe that nobody reads (SUP-42).
   */
  constructor({ folder, stderr, clock, startMs, heartbeatMs, silenceMs, stageMs } = {}) {
    this.#settings = {
      folder: folder ?? tmpdir(),
      stderr: stderr ?? "ignore",
      clock: clock ?? realClock,
      startMs: startMs ?? 10_000,
      heartbeatMs: heartbeatMs ?? 5_000,
      silenceMs: silenceMs ?? 15_000,
      stageMs: stageMs ?? 5_000,
    };
  }

  /** Returns the handle at once, so that a start can be cut short. Await its `ready`. */
  start(command, trust = null) {
    const handle = new Handle(command, trust, this.#settings);
    this.#handles.add(handle);
    handle.final.then(() => this.#handles.delete(handle));
    return handle;
  }

  async killAll() {
    await Promise.all([...this.#handles].map((handle) => handle.kill()));
  }
}
