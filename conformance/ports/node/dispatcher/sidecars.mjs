// The files in `workspaces/<wid>/` that hold what a retry needs (DSP-19).

import { lstatSync, mkdirSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { isBlank } from "../engine/text.mjs";
import { attempt } from "../lock/attempt.mjs";
import { sweepTemporaries, withTemporary } from "../lock/files.mjs";
import { isFileName, readRegular } from "./paths.mjs";

const NAMES = ["brief", "taskname", "workspace", "retries", "autoDelete", "reportTo", "reportFile"];

export class Sidecars {
  // By path, what could not be written. Without it, a retry would take a sidecar that an earlier worker left, or
  // would run in the base for want of `.workspace`.
  #unwritten = new Map();

  constructor(base) {
    this.folder = join(base, "workspaces");
  }

  pathOf(wid, name) {
    return join(this.folder, wid, `.${name}`);
  }

  /** A sidecar's text, or null if there is none. Any other error is thrown, since it is no evidence. */
  read(wid, name) {
    const meant = this.#unwritten.get(this.pathOf(wid, name));
    if (name !== "brief") return meant === undefined ? (this.#load(wid, name)?.replace(/\r?\n$/, "") ?? null) : meant;
    // A retry needs the brief on the disk (DSP-24). A power cut may have left the file empty.
    const brief = this.#load(wid, name);
    return brief === null || isBlank(brief) || brief !== (meant ?? brief) ? null : brief;
  }

  /** Writes each of `texts` that it can, by name, and removes those that are null. */
  write(wid, texts) {
    if (isFileName(wid)) attempt(() => mkdirSync(join(this.folder, wid), { recursive: true }));
    const hasFolder = this.#hasFolder(wid);
    for (const [name, text] of Object.entries(texts)) {
      const path = this.pathOf(wid, name);
      if (hasFolder && save(path, name === "brief" || text === null ? text : `${text}\n`)) this.#unwritten.delete(path);
      else this.#unwritten.set(path, text === null ? null : String(text));
    }
  }

  /** Other files stay, and then so does the folder (DSP-42, DSP-44). */
  remove(wid) {
    const paths = NAMES.map((name) => this.pathOf(wid, name));
    for (const path of paths) this.#unwritten.delete(path);
    if (!this.#hasFolder(wid)) return;
    for (const path of paths) {
      save(path, null);
      sweepTemporaries(path); // A spawn that was killed may have left a copy.
    }
    attempt(() => rmdirSync(join(this.folder, wid)));
  }

  #load(wid, name) {
    try {
      return isFileName(wid) ? (readRegular(this.pathOf(wid, name))?.toString() ?? null) : null;
    } catch (error) {
      if (error.code === "ENOENT" || error.code === "ENOTDIR") return null;
      throw error;
    }
  }

  /** A link to a folder does not count (DSP-9). */
  #hasFolder(wid) {
    return isFileName(wid) && attempt(() => lstatSync(join(this.folder, wid)).isDirectory());
  }
}

/** Replaces a file, or with null removes it, and gives whether that worked. Neither follows a link (DSP-9). */
function save(path, content) {
  try {
    if (content === null) unlinkSync(path);
    else withTemporary(path, { content, mode: 0o600 }, (whole) => renameSync(whole, path));
    return true;
  } catch (error) {
    return content === null && error.code === "ENOENT";
  }
}
