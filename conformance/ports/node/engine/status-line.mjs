// The line by which a report says whether its task succeeded (ENG-28, ENG-29).

import { oneLine } from "./text.mjs";

/** How much of a report a reader needs. */
export const HEADER_BYTES = 8192;

/** `failure` is the reason, or null for success. */
export const formatStatusLine = (failure) => `- status: ${failure === null ? "OK" : `ERR: ${oneLine(failure)}`}`;

/** The reason, perhaps empty, for which a report admits failure, or null if it does not. */
export function reportedFailure(text) {
  const statusOrEnd = text.replace(/^\ufeff/, "").split(/[\r\n]/).find((line) => /^(## |- status:)/i.test(line));
  return /^- status:[ \t]*(?:ERR|FAIL)\w*:?(.*)/is.exec(statusOrEnd ?? "")?.[1].trim() ?? null;
}
