// What a dispatcher says to workers and to their recipients.

import { formatStatusLine } from "../engine/status-line.mjs";
import { oneLine } from "../engine/text.mjs";

export const sessionTitle = (wid, name) => `${wid}·${name}`; // DSP-11

/** The brief, and the block that tells a worker how to report (DSP-17, DSP-18). */
export function formatPrompt({ wid, brief, recipient }, reportPath, markerPath) {
  const lines = [
    "【完成反馈（自动注入）】",
    `When you have finished, write a report in Markdown to ${reportPath}`,
    `Begin it with the line "${formatStatusLine(null)}", or "${formatStatusLine("<reason>")}" if you failed.`,
    "You may call report_usage, and add what it says to the report.",
  ];
  if (recipient) {
    lines.push(
      `Then call session_send_message, and send ${recipient} either WORKER_${wid}_DONE or WORKER_${wid}_FAILED.`,
      `Once that message is sent, create the empty file ${markerPath}`,
    );
  }
  return `${brief}\n\n${lines.join("\n")}\n`;
}

/** The fallback receipt of a row that is DONE or FAILED (DSP-34, DSP-37). */
export function formatReceipt(row, reportPath) {
  const lines = [
    "（自动兜底回执 · muster-node 1.0.0 代发）",
    `WORKER_${row.wid}_AUTO_${row.status}`,
    `Report: ${reportPath}`,
    ...(row.status === "FAILED" ? [`Reason: ${row.get("fail") ?? "unspecified"}`] : []),
    `Key: ${row.wid}:${row.retries ?? row.get("retries")}`,
  ];
  return lines.map(oneLine).join("\n");
}
