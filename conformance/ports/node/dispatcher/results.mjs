// What workers leave behind: reports, lines in the inbox, and markers.

import { lstatSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listDeliverables } from "../engine/deliverables.mjs";
import { attempt } from "../lock/attempt.mjs";
import { isFileName, readRegular } from "./paths.mjs";

const MAX_NAME_BYTES = 255;
const CANNOT_EXIST = ["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP"];

export const WORKER_MARKER = "receipt-ok"; // DSP-33
export const FALLBACK_MARKER = "auto-receipt"; // DSP-35

export class Results {
  #inbox;

  constructor(base) {
    this.folder = join(base, "results");
    this.#inbox = join(base, "coplanner", "mailbox", "coordinator", "inbox.jsonl");
  }

  makeFolder() {
    attempt(() => mkdirSync(this.folder, { recursive: true }));
  }

  /** Where a worker with this short name is told to report (DSP-17). */
  reportPath(wid, name) {
    const stem = name.replace(/[^\p{L}\p{M}\p{N}_-]+/gu, "-");
    const room = new Uint8Array(MAX_NAME_BYTES - ".md".length);
    const whole = `${isFileName(wid) ? wid : encodeURIComponent(wid)}-${stem}`;
    return join(this.folder, `${whole.slice(0, new TextEncoder().encodeInto(whole, room).read)}.md`);
  }

  /** A function from a wid to its deliverable, as `listDeliverables` gives, that also knows the inbox (DSP-23). */
  deliverables(wids) {
    const reportOf = listDeliverables(this.folder, wids);
    let senders;
    return (wid) => {
      const report = reportOf(wid);
      if (report.kind !== "none") return report;
      if (senders === undefined) senders = this.#inboxSenders();
      if (senders === null) return { kind: "unknown" };
      return senders.has(wid) ? { kind: "ok" } : report;
    };
  }

  markerPath(wid, marker) {
    return join(this.folder, `${wid}.${marker}`);
  }

  /** Throws after an error that may hide the marker, or its receipt would be sent again (DSP-35). */
  hasMarker(wid, marker) {
    try {
      return isFileName(wid) && Boolean(lstatSync(this.markerPath(wid, marker)));
    } catch (error) {
      if (CANNOT_EXIST.includes(error.code)) return false;
      throw error;
    }
  }

  mark(wid, marker) {
    this.makeFolder();
    if (isFileName(wid)) attempt(() => writeFileSync(this.markerPath(wid, marker), "", { flag: "wx" }));
  }

  /** The wids that have delivered in the inbox, or null if it cannot be read. */
  #inboxSenders() {
    let bytes;
    try {
      bytes = readRegular(this.#inbox);
    } catch (error) {
      return error.code === "ENOENT" ? new Set() : null;
    }
    const senderOf = (line) => {
      const from = attempt(() => JSON.parse(line).from);
      return typeof from !== "string" || line.includes(`WORKER_${from}_FAILED`) ? null : from;
    };
    return bytes && new Set(new TextDecoder().decode(bytes).split("\n").map(senderOf));
  }
}

export const hasDelivered = ({ kind }) => kind === "ok" || kind === "failed";
