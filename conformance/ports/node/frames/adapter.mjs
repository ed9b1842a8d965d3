// The requests of spec/frames.md.

import { Refusal } from "../registry/refusal.mjs";
import { Decoder, encode } from "./codec.mjs";
import { Connection } from "./connection.mjs";
import { VERSION } from "./envelope.mjs";
import { isObject } from "./json.mjs";

export const capabilities = ["frame-limit", "lone-surrogates"];
export const extensions = ["envelope"];

const connect = (link, limit) => new Connection(link.worker_id, link.side, limit);

function withNaN(value) {
  if (Array.isArray(value)) return value.map(withNaN);
  if (isObject(value)) return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, withNaN(each)]));
  return value === "$NaN" ? NaN : value;
}

export const handlers = {
  "frames.sample": ({ text }) => ({
    message: { version: VERSION, type: "run_turn", worker_id: "W1", request_id: "r1", seq: 0, payload: { text } },
  }),
  "frames.encode": ({ message, limit }) => ({ data: encode(withNaN(message), limit).toString("base64") }),
  "frames.decode"({ data, cuts, end, echo, limit, link }) {
    const stream = Buffer.from(data, "base64");
    function read(offsets) {
      const decoder = link ? connect(link, limit).decoder : new Decoder(limit);
      const messages = [0, ...offsets].flatMap((start, i) => decoder.feed(stream.subarray(start, offsets[i])));
      if (end) decoder.end();
      return { count: messages.length, messages: echo ? messages : null, error: decoder.error };
    }
    return { readings: cuts.map(read) };
  },
  "frames.send"({ link, messages, limit }) {
    const connection = connect(link, limit);
    const frames = [];
    const errors = messages.map(({ type, request_id, payload }) => {
      try {
        frames.push(connection.frame(type, request_id, payload));
        return null;
      } catch (error) {
        if (error instanceof Refusal) return error.code;
        throw error;
      }
    });
    return { data: Buffer.concat(frames).toString("base64"), errors };
  },
};
