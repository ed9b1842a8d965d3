// A log file with one line for each event (ENG-37, ENG-72).

import { appendFileSync, mkdirSync, openSync, readSync, renameSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { withOpen } from "../lock/files.mjs";
import { formatStamp } from "../registry/time.mjs";
import { oneLine } from "./text.mjs";

const MAX_BYTES = 5 * 1024 * 1024;

/** A function that logs a text, and never throws. */
export const logTo = (path, now = Date.now, maxBytes = MAX_BYTES) => (text) => {
  attempt(() => mkdirSync(dirname(path), { recursive: true }));
  attempt(() => statSync(path).size >= maxBytes && renameSync(path, `${path}.1`));
  const lineBreak = attempt(() => endsInTornLine(path)) === false ? "" : "\n"; // In doubt, a blank line does no harm.
  attempt(() => appendFileSync(path, `${lineBreak}${formatStamp(now())} ${oneLine(text)}\n`));
};

/** DSP-52 */
function endsInTornLine(path) {
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  const last = Buffer.from("\n");
  if (size > 0) withOpen(openSync(path, "r"), (fd) => readSync(fd, last, 0, 1, size - 1));
  return last.toString() !== "\n";
}
