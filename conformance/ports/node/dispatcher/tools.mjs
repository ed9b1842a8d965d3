// The tools that a host gives its sessions.

import { deleteWorker } from "./deletion.mjs";
import { asFailure } from "./failure.mjs";
import { listWorkers, reportUsage } from "./listing.mjs";
import { spawnWorker } from "./spawn.mjs";

export const TOOLS = {
  spawn_worker: spawnWorker,
  list_workers: listWorkers,
  report_usage: reportUsage,
  delete_worker: deleteWorker,
};

/** Resolves to the tool's answer, also if it fails. `caller` is the session that invoked it, if any. */
export function invoke(dispatcher, name, input, caller) {
  const answering = TOOLS[name](dispatcher, input, caller ?? null);
  return answering.then((fields) => ({ ok: true, ...fields }), (error) => asFailure(error).answer);
}
