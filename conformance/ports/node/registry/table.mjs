// The file as lines. Each keeps its bytes until its own row is replaced, understood or not (REG-43, REG-44).

import { isUtf8 } from "node:buffer";
import { Refusal } from "./refusal.mjs";
import { Row, unpad } from "./row.mjs";

const LF = Buffer.from("\n");
const BOM = Buffer.from("\ufeff");

function parseLine(bytes) {
  const [, ending] = /(\r?\n?)$/.exec(bytes.subarray(-2).toString("latin1")); // REG-3
  const text = bytes.toString("utf8", 0, bytes.length - ending.length);
  return { bytes, ending, wid: unpad(text.split("\t", 1)[0]), row: isUtf8(bytes) ? Row.parse(text) : null };
}

export class Table {
  #bom;
  #lines = [];

  constructor(bytes = Buffer.alloc(0)) {
    this.#bom = bytes.subarray(0, BOM.equals(bytes.subarray(0, BOM.length)) ? BOM.length : 0); // REG-4
    for (let start = this.#bom.length, end; start < bytes.length; start = end) {
      end = bytes.indexOf(LF[0], start) + 1 || bytes.length; // REG-1
      this.#lines.push(parseLine(bytes.subarray(start, end)));
    }
  }

  /** The readable rows, in file order. */
  get rows() {
    return this.#lines.map((line) => line.row).filter(Boolean);
  }

  /** The first column of every line, readable or not (REG-29). */
  get takenWids() {
    return this.#lines.map((line) => line.wid).filter(Boolean);
  }

  /** The last row with this wid, or null (REG-13). */
  find(wid) {
    return this.rows.findLast((row) => row.wid === wid) ?? null;
  }

  /** The row that a change to `wid` applies to, which must be the only one (REG-33, REG-37). */
  only(wid) {
    const rows = this.rows.filter((row) => row.wid === wid);
    if (rows.length === 0) throw new Refusal("not-found", `${wid} has no row`);
    if (rows.length > 1) throw new Refusal("duplicate", `${wid} has ${rows.length} rows`);
    return rows[0];
  }

  /** Adds a last line, and returns `row`. The rules for who may do so are in changes.mjs. */
  append(row) {
    const last = this.#lines.at(-1);
    if (last && !last.ending.endsWith("\n")) this.#lines.splice(-1, 1, parseLine(Buffer.concat([last.bytes, LF])));
    this.#lines.push(parseLine(Buffer.from(`${row}\n`)));
    return row;
  }

  /** Puts `row` in the place of the only row with its wid, whoever owns that, and returns it. */
  replace(row) {
    const old = this.only(row.wid);
    const index = this.#lines.findIndex((line) => line.row === old);
    this.#lines[index] = parseLine(Buffer.from(`${row}${this.#lines[index].ending}`));
    return row;
  }

  toBytes() {
    return Buffer.concat([this.#bom, ...this.#lines.map((line) => line.bytes)]);
  }
}
