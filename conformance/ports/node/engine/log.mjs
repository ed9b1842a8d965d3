// A log file with one line for each event (ENG-37).

import { appendFileSync, mkdirSync, renameSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { formatStamp } from "../registry/time.mjs";
import { oneLine } from "./text.mjs";

const MAX_BYTES = 5 * 1024 * 1024;

/** A function that logs a text, and never throws. */
export const logTo = (path, now = Date.now, maxBytes = MAX_BYTES) => (text) => {
  attempt(() => mkdirSync(dirname(path), { recursive: true }));
  attempt(() => statSync(path).size >= maxBytes && renameSync(path, `${path}.1`));
  attempt(() => appendFileSync(path, `${formatStamp(now())} ${oneLine(text)}\n`));
};
