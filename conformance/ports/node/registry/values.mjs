// What the text of a value means, and what may be stored as one.

import { Refusal } from "./refusal.mjs";

const MAX_PID = 2147483647;
const ADDRESSES = new Set(["sess", "host", "source", "parent", "report_to"]);
const SAFE_KEY = /^[A-Za-z_][A-Za-z0-9_.-]*$/;
const WHITESPACE = /[\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+/;

/** The pid that `text` names, or null (REG-18). */
export const parsePid = (text) => (/^[1-9][0-9]*$/.test(text) && Number(text) <= MAX_PID ? Number(text) : null);

/** The count that `text` names, or null (REG-19). */
export const parseCount = (text) => (/^[0-9]{1,9}$/.test(text) ? Number(text) : null);

/** Unlike `toUpperCase`, this does not turn ſ into S (REG-12). */
export const asciiUpperCase = (text) => text.replace(/[a-z]+/g, (letters) => letters.toUpperCase());

/** Makes `text` one word to every reader (REG-34, REG-35). */
export const fold = (text) => text.split(WHITESPACE).filter(Boolean).join("-");

/** The first `limit` code points, each of which is at most two UTF-16 units (REG-40). */
export const cut = (text, limit) => [...text.slice(0, 2 * limit)].slice(0, limit).join("");

/** The word that stores `value` under `key`, or null if the value is empty (REG-32, REG-36). */
export function formatToken(key, value) {
  const text = String(value ?? "");
  const folded = fold(text);
  if (!SAFE_KEY.test(key)) throw new Refusal("bad-value", `${JSON.stringify(key)} cannot be a key`);
  if (!text.isWellFormed()) throw new Refusal("bad-value", `${key} holds a lone surrogate`);
  if (ADDRESSES.has(key) && folded !== text) throw new Refusal("bad-value", `${key} holds whitespace`);
  return folded ? `${key}=${folded}` : null;
}
