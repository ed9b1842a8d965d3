// Messages to frames, and a stream of bytes back to messages.

import { Refusal } from "../registry/refusal.mjs";
import { checkMessage } from "./envelope.mjs";
import { fromBody, toBody } from "./json.mjs";

const HEADER_BYTES = 4;
const DEFAULT_LIMIT = 1024 * 1024; // FRM-18

function checkLimit(limit) {
  limit ??= DEFAULT_LIMIT;
  if (!Number.isInteger(limit) || limit < 0 || limit > 0xffffffff) throw new Refusal("bad-limit"); // FRM-4
  return limit;
}

export function encode(message, limit) {
  limit = checkLimit(limit);
  const body = toBody(checkMessage(message));
  if (body.length > limit) throw new Refusal("too-long");
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32BE(body.length);
  return Buffer.concat([header, body]);
}

export class Decoder {
  /** The code that ended the stream, or null while it is open. It never changes again (FRM-7). */
  error = null;

  #limit;
  #admit;
  #bodyBytes = null; // Null until the header is whole.
  #pieces = []; // Of the header or body that is arriving. Kept as they come, so a header reserves nothing (FRM-3).
  #missing = HEADER_BYTES;

  /** `admit` sees each valid message before it is delivered, and may refuse it. */
  constructor(limit, admit = () => {}) {
    this.#limit = checkLimit(limit);
    this.#admit = admit;
  }

  /** Returns the messages that `chunk` completes. The caller must not reuse the chunk's memory. */
  feed(chunk) {
    const messages = [];
    try {
      while (!this.error && chunk.length >= this.#missing) {
        const bytes = Buffer.concat([...this.#pieces.splice(0), chunk.subarray(0, this.#missing)]);
        chunk = chunk.subarray(this.#missing);
        if (this.#bodyBytes === null) this.#readHeader(bytes);
        else messages.push(this.#readBody(bytes));
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.error = error.code;
    }
    if (!this.error && chunk.length > 0) {
      this.#pieces.push(chunk);
      this.#missing -= chunk.length;
    }
    return messages;
  }

  /** FRM-5, FRM-6. */
  end() {
    this.error ??= this.#bodyBytes === null && this.#pieces.length === 0 ? "closed" : "truncated";
  }

  #readHeader(header) {
    this.#missing = this.#bodyBytes = header.readUInt32BE();
    if (this.#bodyBytes > this.#limit) throw new Refusal("too-long");
  }

  #readBody(body) {
    [this.#bodyBytes, this.#missing] = [null, HEADER_BYTES];
    const message = checkMessage(fromBody(body));
    this.#admit(message);
    return message;
  }
}
