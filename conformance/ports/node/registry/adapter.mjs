// The requests of spec/registry.md.

import { actingAs } from "../lock/processes.mjs";
import { addRow, moveRow, setTokens } from "./changes.mjs";
import { read, update } from "./store.mjs";
import { summarize } from "./summary.mjs";
import { ageReached, parseStamp } from "./time.mjs";

export const capabilities = ["pid", "clock", "zones", "provisioning", "stop", "lone-surrogates"];

function view(row, keys) {
  const tokens = Object.fromEntries(keys.map((key) => [key, row.get(key)]).filter(([, value]) => value !== null));
  return { wid: row.wid, started_at: row.startedAt, status: row.status, tokens };
}

const saving = (change) => async ({ path, pid, ...request }) => {
  await update(path, (table) => change(table, actingAs(pid), request));
};

export const handlers = {
  "registry.read": ({ path, keys }) => ({ rows: read(path).rows.map((row) => view(row, keys)) }),
  "registry.find"({ path, wid, keys }) {
    const row = read(path).find(wid);
    return { row: row && view(row, keys) };
  },
  "registry.numbers"({ path, wid }) {
    const { owner, retries } = read(path).find(wid);
    return { owner, retries };
  },
  "registry.age"({ stamp, now, limit_ms, zone }) {
    const at = parseStamp(stamp, zone);
    return { at, reached: ageReached(at, now, limit_ms) };
  },
  "registry.summary": ({ path, pid }) => summarize(read(path).rows, actingAs(pid)),
  "registry.add": saving(addRow),
  "registry.set": saving(setTokens),
  "registry.move": saving(moveRow),
};
