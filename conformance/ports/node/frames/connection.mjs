// One side of the link between a supervisor and a worker (FRM-20 to FRM-22). It does no I/O of its own.

import { Refusal } from "../registry/refusal.mjs";
import { Decoder, encode } from "./codec.mjs";
import { TYPES, VERSION } from "./envelope.mjs";

export class Connection {
  #workerId;
  #side;
  #limit;
  #sent = 0;
  #received = 0;

  /** `side` is "supervisor" or "worker". Feed `decoder` all that the other side writes. */
  constructor(workerId, side, limit) {
    [this.#workerId, this.#side, this.#limit] = [workerId, side, limit];
    this.decoder = new Decoder(limit, (message) => this.#admit(message));
  }

  /** Returns the next frame, which the caller must write. A message that is refused takes no number. */
  frame(type, requestId = null, payload = {}) {
    const envelope = { version: VERSION, type, worker_id: this.#workerId, request_id: requestId, seq: this.#sent };
    const frame = encode({ ...envelope, payload }, this.#limit);
    if (TYPES[type].sender !== this.#side) throw new Refusal("wrong-direction");
    this.#sent++;
    return frame;
  }

  #admit({ worker_id, type, seq }) {
    if (worker_id !== this.#workerId) throw new Refusal("wrong-worker");
    if (TYPES[type].sender === this.#side) throw new Refusal("wrong-direction");
    if (seq !== this.#received++) throw new Refusal("wrong-sequence");
  }
}
