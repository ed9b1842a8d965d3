// A worker's process, and its tools.

import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt } from "../lock/attempt.mjs";
import { Descendants } from "./descendants.mjs";

const STARTUP_FD = 3;
const POLL_MS = 5;

export class Child {
  /** `{ code, signal, forced }`, once the process has been reaped. */
  exit = null;
  /** Resolves when `exit` is set, and rejects if the process could not be started. */
  exited;

  #pid;
  #descendants;
  #forced = false;

  constructor([program, ...args], record, stderr) {
    const recordText = JSON.stringify(record);
    // The mark is in the variable's name, so that a worker's own workers keep it beside theirs (SUP-38).
    const mark = `MUSTER_WORKER_${randomBytes(16).toString("hex")}`;
    const child = spawn(program, args, {
      detached: true, // A group of its own (SUP-26).
      stdio: ["ignore", "ignore", stderr, "pipe"],
      env: { ...process.env, MUSTER_STARTUP_FD: String(STARTUP_FD), [mark]: "1" },
    });
    this.#pid = child.pid;
    if (child.pid) this.#descendants = new Descendants(child.pid, mark);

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

  /** Remembers the tools while their parents still lead to them (SUP-37). */
  noteTools() {
    this.#descendants?.find();
  }

  /** Signals the worker and its tools, but never after the exit, when the group's id may be a stranger's (SUP-26). */
  signal(name) {
    if (!this.#pid || this.exit) return;
    this.#forced = true;
    const outsiders = this.#descendants.find().filter(({ group }) => group !== this.#pid);
    send(name, -this.#pid);
    for (const { pid } of outsiders) send(name, pid);
  }

  /** After the exit, kills tools until none is left that may be signalled (SUP-37). */
  async endTools() {
    const killAll = () => this.#descendants?.find().filter(({ pid }) => send("SIGKILL", pid)) ?? [];
    // One look is not enough, since a read of /proc that fails hides a process.
    while (killAll().length > 0 || killAll().length > 0) await sleep(POLL_MS);
  }
}

/** Gives whether the signal was sent. */
const send = (name, pid) => attempt(() => process.kill(pid, name));
