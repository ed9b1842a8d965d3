// The settings, and changes to them (DSP-1 to DSP-3).

import { isAbsolute } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { Refusal } from "../registry/refusal.mjs";
import { isObject } from "./arguments.mjs";

const text = (value) => typeof value === "string";
const flag = (value) => typeof value === "boolean";
const count = (value) => Number.isSafeInteger(value) && value >= 0;
const period = (value) => count(value) && value > 0;
const folder = (value) => text(value) && isAbsolute(value);
const prefix = (value) => text(value) && /^(\/[^/?#]+)*\/?$/.test(value);
const zone = (timeZone) => text(timeZone) && attempt(() => new Intl.DateTimeFormat("en-US", { timeZone }));
const texts = (value) => Array.isArray(value) && value.every(text);
const foldersOrNull = (value) => value === null || (Array.isArray(value) && value.every(folder));

/** Each setting is `[default, test]`. */
const SETTINGS = {
  workerBase: [null, folder],
  routePrefix: ["/celes-center/worker", prefix],
  token: ["", text],
  defaultProvider: ["celestea", text],
  defaultModel: ["deepseek-v4-flash", text],
  defaultEffort: ["max", text],
  timeZone: [new Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC", zone],
  hostTimeoutMs: [60_000, period],
  deleteAnySession: [false, flag],
  allowedHosts: [[], texts],
  allowedOrigins: [[], texts],
  briefRoots: [null, foldersOrNull],
  workspaceRoots: [null, foldersOrNull],
  watch: {
    enabled: [false, flag],
    intervalMs: [30_000, period],
    maxRetries: [2, count],
    graceMs: [600_000, count],
    provisioningStaleMs: [120_000, count],
    autoReceipt: [true, flag],
    autoReceiptRetries: [3, count],
    autoReceiptRetryMs: [300, count],
    recover: [false, flag],
  },
  registryLock: { staleMs: [30_000, count], timeoutMs: [10_000, count], pollMs: [25, count] },
};

/** New settings: the `current` ones, or else the defaults, with `change` applied. */
export function changedSettings(current, change) {
  const settings = merge(SETTINGS, current, change, "settings");
  if (!settings.workerBase) throw bad("workerBase is required");
  if (current && settings.workerBase !== current.workerBase) throw bad("a new workerBase needs a restart");
  return settings;
}

function merge(known, current, change, path) {
  if (Array.isArray(known)) {
    const [initial, isValid] = known;
    if (change === undefined) return current ?? initial;
    if (!isValid(change)) throw bad(`${path} cannot have that value`); // Not shown, since it may be the token.
    return change;
  }
  if (change !== undefined && !isObject(change)) throw bad(`${path} must be an object`);
  const unknown = Object.keys(change ?? {}).find((name) => !Object.hasOwn(known, name));
  if (unknown !== undefined) throw bad(`${path} has no ${JSON.stringify(unknown)}`);
  const merged = (name) => [name, merge(known[name], current?.[name], change?.[name], `${path}.${name}`)];
  return Object.fromEntries(Object.keys(known).map(merged));
}

const bad = (message) => new Refusal("bad-settings", message);
