// Spawning: from a caller's arguments to a row, its sidecars and a launch (DSP-6 to DSP-19).

import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { isAbsolute } from "node:path";
import { isBlank, shortName } from "../engine/text.mjs";
import { attempt } from "../lock/attempt.mjs";
import { addRow, isSafeWid } from "../registry/changes.mjs";
import { fold } from "../registry/values.mjs";
import { checkArguments } from "./arguments.mjs";
import { Failure, invalid } from "./failure.mjs";
import { modelOf } from "./launcher.mjs";
import { sessionTitle } from "./messages.mjs";
import { isWithinAny, readRegular, resolveLinks } from "./paths.mjs";
import { FALLBACK_MARKER, hasDelivered, WORKER_MARKER } from "./results.mjs";

const MAX_BRIEF_FILE_BYTES = 1024 * 1024;
const WORDS = ["provider", "model", "reasoningEffort", "agentPreset", "reportTo"]; // A row must hold these unchanged.

const SPAWN_TYPES = {
  ...Object.fromEntries(["wid", "brief", "title", "workspace", ...WORDS].map((name) => [name, "string"])),
  autoDelete: "boolean",
  deleteAfterReport: "boolean",
};

export async function spawnWorker(dispatcher, input, caller) {
  const args = checkSpawn(dispatcher.settings, input);
  const { wid, brief, title, workspace, provider, model, reasoningEffort: effort, agentPreset: preset } = args;
  const prefix = sessionTitle(wid, "");
  const task = {
    wid,
    brief,
    workspace,
    name: (title?.startsWith(prefix) ? title.slice(prefix.length) : title) || shortName(null, brief),
    recipient: (args.reportTo ?? caller) || null,
    autoDelete: args.autoDelete ?? args.deleteAfterReport ?? false,
    ...modelOf(dispatcher.settings, { provider, model, effort, preset }),
  };
  const row = await dispatcher.updateTable((table) => addWorker(dispatcher, table, task, caller));
  dispatcher.roster.add(wid);
  writeSidecars(dispatcher, task);
  const fail = (current, reason) => dispatcher.revise(current, { event: "fail", reason });
  const session = await dispatcher.launcher.launch(row, task, fail);
  return { ...session, autoDelete: task.autoDelete, sourceSession: caller ?? undefined };
}

/** A route's spawn, whose brief may be in a file (DSP-49). */
export function spawnByRoute(dispatcher, input) {
  const { wid, brief, briefFile } = checkArguments(input, { ...SPAWN_TYPES, briefFile: "string" }, ["wid"]);
  const path = briefFile ?? dispatcher.sidecars.pathOf(checkWid(wid), "brief");
  return spawnWorker(dispatcher, { ...input, brief: brief ?? readBrief(dispatcher, path) }, null);
}

function readBrief({ settings, sidecars }, path) {
  const real = isAbsolute(path) && attempt(() => resolveLinks(path));
  const allowed = real && isWithinAny(settings.briefRoots ?? [sidecars.folder], real);
  const bytes = allowed && attempt(() => readRegular(real, MAX_BRIEF_FILE_BYTES));
  const text = bytes && isUtf8(bytes) ? new TextDecoder().decode(bytes) : "";
  // One message for every cause, so that a client learns nothing of files that it may not read.
  if (isBlank(text)) throw invalid("brief required, or a briefFile of UTF-8, of at most 1 MiB, inside briefRoots");
  return text;
}

function checkWid(wid) {
  if (!isSafeWid(wid)) throw invalid("wid must be a letter or digit, and up to 63 more of them, _ or -"); // DSP-9
  return wid;
}

function checkSpawn({ workspaceRoots }, input) {
  const args = checkArguments(input, SPAWN_TYPES, ["wid", "brief"]);
  const { wid, workspace } = args;
  checkWid(wid);
  const spaced = WORDS.find((name) => name in args && fold(args[name]) !== args[name]);
  if (spaced) throw invalid(`${spaced} holds whitespace`);
  const inRoots = () => isAbsolute(workspace) && isWithinAny(workspaceRoots, resolveLinks(workspace));
  if (workspace && workspaceRoots && !attempt(inRoots)) throw invalid("workspace is outside workspaceRoots");
  return args;
}

/** DSP-7, DSP-10, DSP-54 */
function addWorker(dispatcher, table, task, caller) {
  const { wid } = task;
  const old = table.find(wid);
  if (old) throw taken(`wid "${wid}" 已占用（registry 已有历史行：${old.status}），名字永不复用`);
  if (dispatcher.roster.has(wid)) throw taken(`wid "${wid}" is taken: its row is lost, but it may still be at work`);
  refuseOldEvidence(dispatcher.results, table, wid);
  // A default that folding would ruin is left out, so that a retry takes the default again (DSP-27).
  const model = ["provider", "model", "effort", "preset"].filter((key) => task[key] && fold(task[key]) === task[key]);
  const tokens = {
    source: caller,
    parent: caller,
    report_to: task.recipient,
    autodel: task.autoDelete ? 1 : null,
    brief: createHash("sha1").update(task.brief).digest("hex").slice(0, 12),
    ...Object.fromEntries(model.map((key) => [key, task[key]])),
    ws: task.workspace,
  };
  try {
    return addRow(table, dispatcher.self, { wid, now: dispatcher.clock.now(), status: "PROVISIONING", tokens });
  } catch (error) {
    throw error.code === "wid-taken" ? taken(`wid "${wid}" is taken: ${error.message}`) : error;
  }
}

/** DSP-8 */
function refuseOldEvidence(results, table, wid) {
  const marked = attempt(() => [WORKER_MARKER, FALLBACK_MARKER].some((marker) => results.hasMarker(wid, marker)));
  if (marked === undefined) throw new Failure("table", "validate", `${results.folder} cannot be searched for markers`);
  if (marked || hasDelivered(results.deliverables([...table.takenWids, wid])(wid))) {
    throw taken(`wid "${wid}" is taken: an earlier worker left a deliverable or a marker`);
  }
}

const taken = (message) => new Failure("conflict", "validate", message);

/** Every sidecar is written or removed, so that nothing is inherited from old ones (DSP-8, DSP-19). */
function writeSidecars({ sidecars, results }, { wid, brief, name, workspace, recipient, autoDelete }) {
  results.makeFolder();
  sidecars.write(wid, {
    brief,
    taskname: name,
    workspace: workspace ?? null,
    retries: 0,
    autoDelete: autoDelete ? 1 : null,
    reportTo: recipient,
    reportFile: results.reportPath(wid, name),
  });
}
