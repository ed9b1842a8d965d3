// One line of the table, as columns and tokens.

import { asciiUpperCase, formatToken, parseCount, parsePid } from "./values.mjs";

const STATUS = /^(?:(?:PROVISIONING|RUNNING|DONE|STOPPED)$|FAILED)/; // REG-11, REG-12
const LEADING_KEYS = new Set(["proc", "sess"]); // REG-35

const canonical = (key) => (key === "workspace" ? "ws" : key); // REG-17
const keyOf = (word) => (word.indexOf("=") > 0 ? canonical(word.slice(0, word.indexOf("="))) : null); // REG-14

/** Unlike `trim`, this removes only U+0020 (REG-9). */
export const unpad = (column) => column.replace(/^ +|(?<! ) +$/g, "");

/** A row never changes: `with` makes another. */
export class Row {
  #columns;

  /** The row on a line, or null if the line is blank or unreadable (REG-6). */
  static parse(line) {
    const [wid, startedAt = "", status = "", ...extra] = line.split("\t");
    const row = new Row([wid, startedAt, status], extra.join(" ").split(" ").filter(Boolean)); // REG-10, REG-16
    return row.wid && row.startedAt && row.status ? row : null;
  }

  /** `columns` are the first three, as they are spelled in the file. */
  constructor(columns, words = []) {
    this.#columns = columns;
    this.wid = unpad(columns[0]);
    this.startedAt = unpad(columns[1]);
    this.status = STATUS.exec(asciiUpperCase(unpad(columns[2])))?.[0];
    this.words = words;
  }

  /** The value of a key, or null (REG-15). */
  get(key) {
    return this.#values(key)[0] || null;
  }

  get terminal() {
    return this.status !== "PROVISIONING" && this.status !== "RUNNING";
  }

  /** The owner's pid, or null if there is none or it is unknown (REG-25, REG-26). */
  get owner() {
    return this.#agreedPid(this.#values("proc").some(Boolean) ? "proc" : "pid");
  }

  /** Which process with the owner's pid, or null if the row does not say (LCK-20). */
  get inst() {
    const inst = this.get("inst");
    return inst?.startsWith(`${this.owner}:`) ? inst : null;
  }

  /** Null if the count is malformed, and so used up (REG-19, REG-20). */
  get retries() {
    return parseCount(this.get("retries") ?? "0");
  }

  /** Whether the row belongs to the process `{ pid, inst }` (REG-27, LCK-20). */
  isOwn({ pid, inst }) {
    return this.#agreedPid("proc") === pid && (!inst || !this.inst || inst === this.inst);
  }

  /** This row with other columns or tokens. An empty or null value removes its key; other words stay (REG-32). */
  with({ startedAt = this.#columns[1], status = this.#columns[2], tokens = {} }) {
    let words = this.words;
    for (const [key, value] of Object.entries(tokens)) {
      const hasKey = (word) => keyOf(word) === canonical(key);
      const token = formatToken(key, value);
      let place = words.findIndex(hasKey);
      if (place < 0) place = LEADING_KEYS.has(key) ? 0 : words.length;
      words = words.filter((word) => !hasKey(word));
      if (token) words.splice(place, 0, token);
    }
    return new Row([this.#columns[0], startedAt, status], words);
  }

  toString() {
    // A CR that ends the last word would be taken for part of the line's end (REG-3).
    return [...this.#columns, this.words.join(" ")].join("\t").replace(/\r$/, "\r ");
  }

  #values(key) {
    const tokens = this.words.filter((word) => keyOf(word) === canonical(key));
    return tokens.map((word) => word.slice(word.indexOf("=") + 1));
  }

  #agreedPid(key) {
    const [first = "", ...others] = this.#values(key);
    return others.every((other) => other === first) ? parsePid(first) : null;
  }
}
