// The files in `workspaces/<wid>/` that hold what a retry needs (DSP-19).

import { lstatSync, mkdirSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { withTemporary } from "../lock/files.mjs";
import { isFileName, readRegular } from "./paths.mjs";

const NAMES = ["brief", "taskname", "workspace", "retries", "autoDelete", "reportTo", "reportFile"];

export class Sidecars {
  constructor(base) {
    this.folder = join(base, "workspaces");
  }

  pathOf(wid, name) {
    return join(this.folder, wid, `.${name}`);
  }

  /** A sidecar's text, or null if there is none. Any other error is thrown, since it is no evidence. */
  read(wid, name) {
    try {
      const text = isFileName(wid) ? readRegular(this.pathOf(wid, name))?.toString() : null;
      return (name === "brief" ? text : text?.replace(/\r?\n$/, "")) ?? null;
    } catch (error) {
      if (error.code === "ENOENT" || error.code === "ENOTDIR") return null;
      throw error;
    }
  }

  /** Writes each of `texts` that it can, by name, and removes those that are null. */
  write(wid, texts) {
    if (isFileName(wid)) attempt(() => mkdirSync(join(this.folder, wid), { recursive: true }));
    if (!this.#hasFolder(wid)) return;
    for (const [name, text] of Object.entries(texts)) {
      const path = this.pathOf(wid, name);
      const file = { content: name === "brief" ? text : `${text}\n`, mode: 0o600 };
      // Renaming replaces a link, where writing would follow it (DSP-9).
      const replace = () => withTemporary(path, file, (whole) => renameSync(whole, path));
      attempt(text === null ? () => unlinkSync(path) : replace);
    }
  }

  /** Other files stay, and then so does the folder (DSP-42, DSP-44). */
  remove(wid) {
    if (!this.#hasFolder(wid)) return;
    for (const name of NAMES) attempt(() => unlinkSync(this.pathOf(wid, name)));
    attempt(() => rmdirSync(join(this.folder, wid)));
  }

  /** A link to a folder does not count (DSP-9). */
  #hasFolder(wid) {
    return isFileName(wid) && attempt(() => lstatSync(join(this.folder, wid)).isDirectory());
  }
}
