// Call your own code from here. `muster spec registry` gives the rules, and ends with these requests.

/** Throw this to decline on purpose, with a code from the spec: `throw new Refusal("wid-taken")`. */
export class Refusal extends Error {
  constructor(code, message = code) {
    super(message);
    this.code = code;
  }
}

/** Returns `{ rows: [{ wid, started_at, status, tokens }] }`, with those of `keys` that have a value. */
export function read({ path, keys }) {
  throw new Error("read is not written yet");
}

/** Returns `{ row }`, as in `read`, or `{ row: null }`. */
export function find({ path, wid, keys }) {
  throw new Error("find is not written yet");
}

/** Returns `{ owner, retries }`. Each is null if it is unknown. */
export function numbers({ path, wid }) {
  throw new Error("numbers is not written yet");
}

/** Returns `{ at, reached }`. Each is null if it is unknown. */
export function age({ stamp, now, limit_ms }) {
  const iso = `${stamp.replace("_", "T").replace(/Z$/, "")}.000Z`;
  const at = Date.parse(iso);
  // Date.parse rolls 31 February into March, so the stamp has to survive the way back.
  if (Number.isNaN(at) || new Date(at).toISOString() !== iso) return { at: null, reached: null };
  return { at, reached: at > now ? null : now - at >= limit_ms };
}

/** Returns `{ total, by_status, by_state }` for the rows of `pid`. */
export function summary({ path, pid }) {
  throw new Error("summary is not written yet");
}

export function add({ path, pid, now, wid, status, tokens }) {
  throw new Error("add is not written yet");
}

export function set({ path, pid, wid, tokens }) {
  throw new Error("set is not written yet");
}

export function move({ path, pid, now, wid, event, reason }) {
  throw new Error("move is not written yet");
}
