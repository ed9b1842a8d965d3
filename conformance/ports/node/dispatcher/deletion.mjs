// Destroying a session's files for good (DSP-42 to DSP-45).

import { lstatSync, rmSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { checkTarget, isObject } from "./arguments.mjs";
import { Failure, missing } from "./failure.mjs";
import { hostFailure } from "./host.mjs";
import { inDomain } from "./listing.mjs";
import { isWithin, resolveLinks } from "./paths.mjs";

const DELETE_TYPES = { sessionId: "string", wid: "string", reason: "string" };

const NO_SESSION = { dir: null, detached: 0, cacheDropped: false, tombstoned: false };

const refused = (message) => new Failure("conflict", "guard", message);

export async function deleteWorker(dispatcher, input, caller) {
  const target = checkTarget(input, DELETE_TYPES);
  // The guards and the verdict are one change, so that no round comes between them.
  const row = await dispatcher.updateTable((table) => {
    const found = findRow(table, target);
    guard(dispatcher, table, found, target.sessionId ?? found.get("sess"), caller);
    return found && dispatcher.edit(table, found, found.terminal ? {} : { event: "fail", reason: "deleted" });
  });
  const wid = row?.wid ?? null;
  const sessionId = target.sessionId ?? row.get("sess");
  const outcome = sessionId ? await destroySession(dispatcher, wid ?? "-", sessionId) : NO_SESSION;
  if (row) {
    dispatcher.sidecars.remove(wid);
    const deleted = row.get("deleted") ?? Math.floor(dispatcher.clock.now() / 1000);
    await dispatcher.revise(row, { tokens: { deleted } });
  }
  const facts = `（dir=${outcome.dir}, detached=${outcome.detached}）`;
  dispatcher.alert(`delete_worker ${wid ?? "-"} 已硬删除会话 ${sessionId ?? "-"}${facts} ${target.reason ?? ""}`);
  return { wid, sessionId, ...outcome, registryRow: row ? "removed" : "absent" };
}

/** Null for a session that has no row. */
function findRow(table, { wid, sessionId }) {
  const byWid = table.find(wid);
  if (!sessionId && !byWid) throw missing(`there is no worker ${wid}`);
  if (sessionId && (byWid?.get("sess") ?? sessionId) !== sessionId) throw refused(`${wid} has another session`);
  const row = sessionId ? table.rows.find((each) => each.get("sess") === sessionId) : byWid;
  return row ? table.only(row.wid) : null;
}

/** DSP-45 */
function guard(dispatcher, table, row, sessionId, caller) {
  if (sessionId && sessionId === caller) throw refused("a session cannot delete itself");
  if (sessionId && table.rows.filter((each) => each.get("sess") === sessionId).length > 1) {
    throw refused(`several rows name ${sessionId}`);
  }
  // A `proc` or `pid` that cannot be read may still stand for a live owner.
  const namesOwner = row?.words.some((word) => /^(proc|pid)=(?!-?$)/.test(word));
  if (namesOwner && dispatcher.ownerOf(row) === "other") {
    throw refused(`the owner of ${row.wid} may be alive`);
  }
  if (!dispatcher.settings.deleteAnySession && !(row && inDomain(row, caller))) {
    throw refused(`${row?.wid ?? sessionId} is not a worker of the caller`);
  }
}

/** Steps 1 to 6. */
async function destroySession({ host, alert }, wid, sessionId) {
  if (!(await host.stop(sessionId))) throw hostFailure("cancel", `${sessionId} is not idle`);
  const dir = folderOf(sessionId, await host.call("locate"));
  const archived = await host.tryCall("archive", { sessionId });
  if (archived.error) alert(`delete_worker ${wid}: archive of ${sessionId} failed: ${archived.error.message}`);
  if (dir) removeFolder(dir);
  const detached = (await host.tryCall("detach", { sessionId })).result?.detached ?? 0;
  const dropped = await host.tryCall("dropCache", { sessionId });
  return { dir, detached, cacheDropped: !dropped.error, tombstoned: !archived.error };
}

/** This follows no link. `rmSync` passes over some errors, so the folder is looked for afterwards (DSP-43, INV-7). */
function removeFolder(folder) {
  rmSync(folder, { recursive: true, force: true });
  if (lstatSync(folder, { throwIfNoEntry: false })) throw new Error(`${folder} could not be removed`);
}

/** The folder that is the session's alone, or null if the host knows no log of it (DSP-44). */
function folderOf(sessionId, { root, logs }) {
  const isPath = (path) => typeof path === "string" && isAbsolute(path);
  if (!isPath(root) || !isObject(logs) || !Object.values(logs).every(isPath)) {
    throw hostFailure("locate", "the host's answer does not have absolute paths");
  }
  if (!Object.hasOwn(logs, sessionId)) return null;
  const [folder, realRoot] = [dirname(logs[sessionId]), root].map(resolveLinks);
  if (folder === realRoot || !isWithin(realRoot, folder)) throw refused(`${folder} is not inside ${realRoot}`);
  // A log that is a link would be lost with the folder that holds the link, and with the one that holds its target.
  const placesOf = (log) => [join(resolveLinks(dirname(log)), basename(log)), resolveLinks(log)];
  const holds = (id) => placesOf(logs[id]).some((place) => isWithin(folder, place));
  const other = Object.keys(logs).find((id) => id !== sessionId && holds(id));
  if (other) throw refused(`${folder} also holds the log of ${other}`);
  return folder;
}
