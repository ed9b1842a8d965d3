// Starting the same worker in a new session (DSP-25 to DSP-27).

import { shortName } from "../engine/text.mjs";
import { parseCount } from "../registry/values.mjs";
import { modelOf } from "./launcher.mjs";

/** A malformed count is used up (DSP-26, REG-20). */
function retriesMade(sidecars, row) {
  return Math.max(row.retries ?? Infinity, parseCount(sidecars.read(row.wid, "retries") || "0") ?? Infinity);
}

/** The evidence `retry` of ENG-31. */
export function retryEvidence({ sidecars, settings }, row) {
  if (retriesMade(sidecars, row) >= settings.watch.maxRetries) return "used-up";
  return sidecars.read(row.wid, "brief") === null ? "no-brief" : "ready";
}

/** `fail(row, reason)` gives the verdict if a call fails. */
export async function retry(dispatcher, judged, fail) {
  const { host, sidecars, launcher } = dispatcher;
  const task = taskOf(dispatcher, judged);
  const retries = retriesMade(sidecars, judged);
  const old = judged.get("sess");
  if (old && !(await host.stop(old))) return dispatcher.log(`${judged.wid} waits: ${old} is not idle`);
  const row = await dispatcher.revise(judged, { tokens: { retries }, event: "retry" }); // The move adds one.
  sidecars.write(row.wid, { retries: row.retries });
  dispatcher.alert(`${row.wid} retry ${row.retries}: its session ended with no deliverable`);
  await launcher.launch(row, task, fail).catch((error) => {
    if (error.kind !== "host") throw error; // A failed call has its verdict already.
  });
}

function taskOf({ sidecars, settings }, row) {
  const { wid } = row;
  const brief = sidecars.read(wid, "brief");
  const chosen = Object.fromEntries(["provider", "model", "effort", "preset"].map((key) => [key, row.get(key)]));
  return {
    wid,
    brief,
    name: sidecars.read(wid, "taskname") || shortName(null, brief) || wid,
    workspace: sidecars.read(wid, "workspace"),
    recipient: row.get("report_to"),
    ...modelOf(settings, chosen),
  };
}
