// What the results folder says about workers (ENG-27 to ENG-30).

import { openSync, readdirSync, readSync, statSync } from "node:fs";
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

function longestWid(name, wids) {
  if (!name.endsWith(".md")) return null;
  for (let end = name.length - ".md".length; end > 0; end = name.lastIndexOf("-", end - 1)) {
    if (wids.has(name.slice(0, end))) return name.slice(0, end);
  }
  return null;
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
