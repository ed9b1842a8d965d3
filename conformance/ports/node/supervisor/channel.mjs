// A connection of the frames profile, on a socket. Both sides use it.

import { Connection } from "../frames/connection.mjs";
import { deferred } from "./deferred.mjs";

const PEER_IS_GONE = ["EPIPE", "ECONNRESET"];

/**
 * Node destroys a socket when a write fails, and with it what the other side wrote before it left (SUP-35). If that
 * side is still reading, it would wait for the lost frame for ever, so it is given the end of the stream (SUP-32).
 */
function surviveFailedWrites(socket) {
  const write = socket._write.bind(socket);
  socket._write = (chunk, encoding, done) =>
    write(chunk, encoding, (error) => {
      if (error && !PEER_IS_GONE.includes(error.code)) socket.end();
      done();
    });
  socket._writev = null;
}

export class Channel {
  /** Gets each valid message. It may be replaced at any time, even between two messages of one chunk (SUP-4). */
  onMessage = () => {};
  /** Is called once, after the last message, with the code that ended the stream. */
  onEnd = () => {};

  #socket;
  #connection;
  #reading = true;
  #ended = deferred();
  ended = this.#ended.promise;

  constructor(socket, workerId, side) {
    this.#socket = socket;
    this.#connection = new Connection(workerId, side);
    const { decoder } = this.#connection;
    surviveFailedWrites(socket);
    socket.on("data", (chunk) => {
      for (const message of decoder.feed(chunk)) if (this.#reading) this.onMessage(message);
      if (decoder.error) this.stopReading(decoder.error);
    });
    for (const event of ["end", "error"]) {
      socket.on(event, () => {
        decoder.end();
        this.stopReading(decoder.error);
      });
    }
  }

  /** Never waits for the other side (SUP-3). Throws the encoder's refusal. */
  send(type, requestId, payload) {
    const frame = this.#connection.frame(type, requestId, payload);
    if (this.#socket.writable) this.#socket.write(frame);
  }

  /** Ends the incoming stream with `code`. Sending still works. */
  stopReading(code) {
    if (!this.#reading) return;
    this.#reading = false;
    this.#ended.resolve();
    this.onEnd(code);
  }

  /** Sends nothing more, and resolves when all has been written. */
  flush() {
    return new Promise((resolve) => this.#socket.end(resolve));
  }

  close() {
    this.stopReading("closed");
    this.#socket.destroy();
  }
}
