// A worker's process, and the group that it leads.

import { spawn } from "node:child_process";
import { attempt } from "../lock/attempt.mjs";

const STARTUP_FD = 3;

export class Child {
  /** `{ code, signal, forced }`, once the process has been reaped. */
  exit = null;
  /** Resolves when `exit` is set, and rejects if the process could not be started. */
  exited;

  #pid;
  #forced = false;

  constructor([program, ...args], record) {
    const recordText = JSON.stringify(record);
    const child = spawn(program, args, {
      detached: true, // A group of its own (SUP-26).
      stdio: ["ignore", "ignore", "inherit", "pipe"],
      env: { ...process.env, MUSTER_STARTUP_FD: String(STARTUP_FD) },
    });
    this.#pid = child.pid;

    // SUP-5. A worker that does not read its record is caught by its exit, or by the start time.
    const pipe = child.stdio?.[STARTUP_FD];
    pipe?.on("error", () => {}).end(recordText);

    this.exited = new Promise((resolve, reject) => {
      child.on("error", reject).on("exit", (code, signal) => {
        const forced = this.#forced;
        this.signal("SIGKILL"); // For its tools.
        this.exit = { code, signal, forced };
        resolve();
      });
    }).finally(() => pipe?.destroy());
  }

  /** Signals the group, but never after the exit, when its id may have gone to a stranger (SUP-26). */
  signal(name) {
    if (!this.#pid || this.exit) return;
    this.#forced = true;
    attempt(() => process.kill(-this.#pid, name));
  }
}
