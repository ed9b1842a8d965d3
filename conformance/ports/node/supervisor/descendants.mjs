// The processes that descend from a worker, whatever their group (SUP-37, SUP-38).

import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { attempt } from "../lock/attempt.mjs";
import { hasProc, inspect, readText } from "../lock/proc.mjs";

export class Descendants {
  #mark;
  #workerStart;
  #known = new Map(); // From a pid to its start, since a pid alone may go to a stranger.

  /** `pid` is a child that has not been reaped. `mark` is a random text that only its environment was given. */
  constructor(pid, mark) {
    this.#mark = mark;
    this.#workerStart = (inspect(pid) ?? listProcesses().find((each) => each.pid === pid))?.start;
    this.#known.set(pid, this.#workerStart);
  }

  /** Those that have not exited, the worker included. Each is remembered, and is found again if its parent dies. */
  find() {
    const all = listProcesses();
    const found = new Set(all.filter((each) => this.#known.get(each.pid) === each.start || this.#hasMark(each)));
    // A loop over a set also visits what is added meanwhile.
    for (const { pid, start } of found) {
      this.#known.set(pid, start);
      for (const each of all) if (each.parent === pid) found.add(each);
    }
    return [...found].filter((each) => !each.zombie);
  }

  /** What is older than the worker cannot descend from it, so its environment is not read. */
  #hasMark({ pid, start }) {
    return hasProc && start >= (this.#workerStart ?? -Infinity) && readText(`/proc/${pid}/environ`)?.includes(this.#mark);
  }
}

/** Every process, in the form that `inspect` gives. */
function listProcesses() {
  return attempt(hasProc ? listFromProc : listFromPs) ?? [];
}

function listFromProc() {
  return readdirSync("/proc").map(Number).filter(Number.isInteger).map(inspect).filter(Boolean);
}

function listFromPs() {
  const columns = ["pid", "ppid", "pgid", "stat", "lstart"].flatMap((name) => ["-o", `${name}=`]);
  const lines = execFileSync("ps", ["-A", ...columns], { encoding: "utf8", stdio: "pipe" }).trim().split("\n");
  return lines.map((line) => {
    const [pid, parent, group, state, ...date] = line.trim().split(/ +/);
    const [zombie, start] = [state.startsWith("Z"), date.join(" ")];
    return { pid: Number(pid), parent: Number(parent), group: Number(group), zombie, start };
  });
}
