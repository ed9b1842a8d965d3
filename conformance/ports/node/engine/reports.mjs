// The file and the message that tell how a task ended. `failure` is its reason, or null if it succeeded.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { replaceFile } from "../lock/files.mjs";
import { cut } from "../registry/values.mjs";
import { formatStatusLine } from "./status-line.mjs";
import { fileStem, oneLine } from "./text.mjs";

const ANSWER_LABEL = "答复:";
const MAX_QUOTED = 200;

/** No free text comes before the status line, so none can forge it or push it out of sight (ENG-23). */
export function writeReport(folder, { wid, name, brief }, { failure, answer }) {
  const parts = [`# Worker ${wid}`, formatStatusLine(failure), "## Brief", brief, "## Answer", answer ?? "None."];
  mkdirSync(folder, { recursive: true });
  replaceFile(join(folder, `${wid}-${fileStem(name)}.md`), `${parts.join("\n\n")}\n`, { mode: 0o600 }); // ENG-53
}

/** The receipt of a row that is DONE or FAILED (ENG-24, ENG-25). */
export function formatReceipt(row, reason, answer) {
  const quote = (text) => cut(oneLine(text ?? ""), MAX_QUOTED);
  // A reason must not pass for an answer.
  const prose = row.status === "DONE" ? "OK" : `ERR ${quote(reason).replaceAll(ANSWER_LABEL, "答复 ") || "unspecified"}`;
  const head = oneLine(`WORKER_${row.wid}_${row.status} ${prose}`);
  return quote(answer) ? `${head} ${ANSWER_LABEL} ${quote(answer)}` : head;
}
