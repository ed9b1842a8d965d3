// The requests of spec/lock.md.

import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { addRow } from "../registry/changes.mjs";
import { read, update } from "../registry/store.mjs";
import { keepsAcl } from "./access.mjs";
import { anyWaiting, stopWaiting } from "./lock.mjs";
import { ownerLiveness, thisProcess } from "./processes.mjs";

// Node has no flock.
export const capabilities = [
  "lock-file", "lock-settings", "lock-update", "lock-overlap", ...(keepsAcl ? ["lock-acl"] : []),
];
export const extensions = ["inst"];

let pauses = new AbortController();

// These two cover the writes of every profile.
export const busy = anyWaiting;

export function reset() {
  stopWaiting();
  pauses.abort();
  pauses = new AbortController();
}

const settingsOf = (args) => ({ staleMs: args.stale_ms, timeoutMs: args.timeout_ms, pollMs: args.poll_ms });

async function pauseAt(path, { signal }) {
  writeFileSync(path, "");
  while (existsSync(path)) await sleep(2, null, { signal });
}

export const handlers = {
  async "lock.add"({ path, wid, ...settings }) {
    await update(path, (table) => addRow(table, thisProcess, { wid, now: Date.now() }), settingsOf(settings));
  },
  "lock.increment"({ path, wid, pause, ...settings }) {
    async function increment(table) {
      if (pause) await pauseAt(pause, pauses);
      const row = table.only(wid);
      const count = Number(row.get("count")) + 1;
      table.replace(row.with({ tokens: { count } }));
      return { count };
    }
    return update(path, increment, settingsOf(settings));
  },
  "lock.owner": ({ path, wid }) => ({ owner: ownerLiveness(read(path).find(wid)) }),
};
