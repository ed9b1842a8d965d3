// The shape of a message (FRM-14 to FRM-17).

import { Refusal } from "../registry/refusal.mjs";
import { isObject } from "./json.mjs";

export const VERSION = 1;

const string = (value) => typeof value === "string";
const id = (value) => string(value) && value !== "";
const none = (value) => value === null;
const anything = () => true;

const ENVELOPE = {
  version: Number.isInteger,
  type: string,
  worker_id: id,
  request_id: (value) => id(value) || none(value),
  seq: (value) => Number.isInteger(value) && value >= 0,
  payload: anything,
};

const down = (requestId, payload = {}) => ({ sender: "supervisor", requestId, payload });
const up = (requestId, payload = {}) => ({ sender: "worker", requestId, payload });

export const TYPES = {
  __proto__: null,
  run_turn: down(id, { text: string }),
  cancel_turn: down(id, { target_request_id: id }),
  approve: down(id, { target_request_id: id, approval_id: id }),
  reject: down(id, { target_request_id: id, approval_id: id, feedback: string }),
  shutdown: down(none),
  ready: up(none, { token: id }),
  heartbeat: up(none),
  event: up(id, { kind: id, data: anything }),
  approval_request: up(id, { approval_id: id, plan: string }),
  turn_completed: up(id, { reply: string }),
  turn_failed: up(id, { error: string }),
  turn_cancelled: up(id),
  stopped: up(none),
};

/** Whether `value` is an object with exactly the keys of `shape`, each of which passes its test. */
const fits = (value, shape) =>
  isObject(value) &&
  Object.keys(value).length === Object.keys(shape).length &&
  Object.entries(shape).every(([key, test]) => Object.hasOwn(value, key) && test(value[key]));

/** Returns `message`, or refuses it with one of the message layer's codes. */
export function checkMessage(message) {
  if (!fits(message, ENVELOPE)) throw new Refusal("invalid-message");
  if (message.version !== VERSION) throw new Refusal("wrong-version");
  const type = TYPES[message.type];
  if (!type) throw new Refusal("unknown-type");
  if (!type.requestId(message.request_id)) throw new Refusal("invalid-message");
  if (!fits(message.payload, type.payload)) throw new Refusal("invalid-payload");
  return message;
}
