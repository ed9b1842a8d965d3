// What the results folder says about workers (ENG-27 to ENG-30, ENG-65).

import { openSync, readdirSync, readSync, statSync } from "node:fs";
import { attempt } from "../lock/attempt.mjs";
import { withOpen } from "../lock/files.mjs";
import { HEADER_BYTES, reportedFailure } from "./status-line.mjs";

const NONE = { kind: "none" };
const PRECEDENCE = ["failed", "unknown", "ok"]; // ENG-28, ENG-30

/**
 * Lists `folder` once, and gives a function from a wid to its deliverable, which is `{ kind, name, reason }`: "ok",
 * "failed", "none" or "unknown", the report's file name, and why it failed. `wids` are all those in the table.
 */
export function listDeliverables(folder, wids) {
  const namesOf = new Map(wids.map((wid) => [wid, []]));
  try {
    // As bytes, since a name that is not UTF-8 could not be opened again.
    for (const name of readdirSync(folder, "buffer")) namesOf.get(longestWid(name.toString(), namesOf))?.push(name);
  } catch (error) {
    return () => afterError(error);
  }
  return (wid) => {
    const reports = (namesOf.get(wid) ?? []).map((name) => examine(folder, name));
    return PRECEDENCE.map((kind) => reports.find((report) => report.kind === kind)).find(Boolean) ?? NONE;
  };
}

/** Maps each wid that is not among `wids`, and has a report, to that report's name. Goes by names alone (ENG-65). */
export function listLeftoverReports(folder, wids) {
  const [taken, leftovers] = [new Set(wids), new Map()];
  for (const name of attempt(() => readdirSync(folder)) ?? []) {
    for (const wid of fittingWids(name)) {
      if (taken.has(wid)) break; // The file is no report of any shorter wid.
      leftovers.set(wid, name);
    }
  }
  return leftovers;
}

const longestWid = (name, wids) => fittingWids(name).find((wid) => wids.has(wid));

/** The wids that a file's name fits, longest first (ENG-27). */
function fittingWids(name) {
  if (!name.endsWith(".md")) return [];
  const wids = [];
  for (let end = name.length - ".md".length; end > 0; end = name.lastIndexOf("-", end - 1)) {
    wids.push(name.slice(0, end));
  }
  return wids;
}

function examine(folder, name) {
  const path = Buffer.concat([Buffer.from(`${folder}/`), name]);
  try {
    const stats = statSync(path); // First, because opening a pipe would block.
    if (!stats.isFile() || stats.size === 0) return NONE;
    const header = Buffer.alloc(HEADER_BYTES);
    const length = withOpen(openSync(path, "r"), (fd) => readSync(fd, header));
    const reason = reportedFailure(header.toString("utf8", 0, length));
    return { kind: reason === null ? "ok" : "failed", name: name.toString(), reason };
  } catch (error) {
    return afterError(error);
  }
}

const afterError = (error) => (error.code === "ENOENT" ? NONE : { kind: "unknown" });
