// Making free text fit a line, a name or a file name.

import { cut, fold } from "../registry/values.mjs";

const SHORT_NAME_LENGTH = 20;

export const isBlank = (text) => fold(text) === "";

/** `text` with nothing left that any reader takes for a line break, or that UTF-8 cannot hold (ENG-24, ENG-37). */
export const oneLine = (text) => text.toWellFormed().replace(/[\s\p{Cc}]+/gu, " ").trim();

/** ENG-10 */
export function shortName(title, brief) {
  const name = title ?? brief.split(/[\r\n]/).find((line) => !isBlank(line)) ?? "";
  return cut(name.trim(), SHORT_NAME_LENGTH).trim();
}

/** Part of a file name, in at most 80 bytes, which cannot lead out of its folder (ENG-23). */
export const fileStem = (name) => cut(name.match(/[\p{L}\p{M}\p{N}_]+/gu)?.join("-") ?? "report", SHORT_NAME_LENGTH);
