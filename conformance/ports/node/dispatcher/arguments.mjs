// The arguments of tools and routes (DSP-6).

import { isBlank } from "../engine/text.mjs";
import { invalid } from "./failure.mjs";

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Those arguments of `input` that `types` names and that are not absent. A blank `reportTo` is kept, as "". */
export function checkArguments(input, types, required = []) {
  if (!isObject(input)) throw invalid("the arguments must be a JSON object");
  const args = {};
  for (const [name, type] of Object.entries(types)) {
    const value = input[name];
    if (value == null) continue;
    if (typeof value !== type) throw invalid(`${name} must be a ${type}`);
    if (type === "string" && !value.isWellFormed()) throw invalid(`${name} holds a lone surrogate`);
    if (type !== "string" || !isBlank(value)) args[name] = value;
    else if (name === "reportTo") args[name] = "";
  }
  const absent = required.find((name) => !(name in args));
  if (absent) throw invalid(`${absent} required`);
  return args;
}

/** The arguments that name a session, by its id or by its worker. */
export function checkTarget(input, otherTypes = {}) {
  const args = checkArguments(input, { sessionId: "string", wid: "string", ...otherTypes });
  if (!args.sessionId && !args.wid) throw invalid("wid or sessionId required");
  return args;
}
