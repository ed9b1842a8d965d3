// A frame's body: one JSON text in UTF-8, which every JSON library reads alike.

import { Refusal } from "../registry/refusal.mjs";

const MAX_DEPTH = 64;
const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }); // FRM-8

export const isObject = (value) => value != null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** FRM-10. This also rules out all that `JSON.stringify` would change in silence, such as NaN or a Date (FRM-19). */
function isPortable(value, depth = 1) {
  if (value === null || typeof value === "boolean") return true;
  if (typeof value === "string") return value.isWellFormed();
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (depth > MAX_DEPTH || !(Array.isArray(value) || isObject(value))) return false;
  const parts = Array.isArray(value) ? [...value] : Object.entries(value).flat();
  return parts.every((part) => isPortable(part, depth + 1));
}

export function toBody(value) {
  if (!isPortable(value)) throw new Refusal("unencodable", "the message is not portable JSON");
  return Buffer.from(JSON.stringify(value));
}

export function fromBody(body) {
  let value;
  try {
    value = JSON.parse(strictUtf8.decode(body));
  } catch (cause) {
    throw new Refusal("invalid-json", cause.message, { cause });
  }
  // FRM-10 leaves the choice. Refusing means that whatever is delivered can be sent on.
  if (!isPortable(value)) throw new Refusal("invalid-json", "the body is not portable JSON");
  return value;
}
