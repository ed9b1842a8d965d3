// One worker's socket, which admits the holder of the token and nobody else.

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { Channel } from "./channel.mjs";

const MAX_PATH_BYTES = process.platform === "linux" ? 107 : 103;

// Digests have one length, as `timingSafeEqual` demands (SUP-7).
const digest = (text) => createHash("sha256").update(text).digest();

export class Listener {
  token = randomBytes(24).toString("hex"); // SUP-6
  path;

  #folder;
  #server = createServer();
  #peers = new Set();

  /** Listens in a new folder beneath `parent`, or throws. `onAdmit` gets the channel that says `ready`. */
  open(parent, workerId, onAdmit) {
    this.#folder = mkdtempSync(resolve(parent, "w")); // Its mode is 0700 (SUP-9).
    this.path = join(this.#folder, "s");
    // Node would cut a longer path short, and so put the socket outside the private folder.
    if (Buffer.byteLength(this.path) > MAX_PATH_BYTES) throw new Error(`too long for a socket: ${this.path}`);
    this.#server.on("connection", (socket) => this.#examine(new Channel(socket, workerId, "supervisor"), onAdmit));
    this.#server.on("error", () => {}); // A failed accept loses only that peer (SUP-8).
    this.#server.listen({ path: this.path, exclusive: true });
    if (!this.#server.listening) throw new Error(`cannot listen on ${this.path}`);
  }

  /** Leaves nothing but the admitted channel (SUP-8, SUP-27). */
  close() {
    this.#server.close();
    for (const peer of this.#peers) peer.close();
    attempt(() => {
      if (this.#folder) rmSync(this.#folder, { recursive: true, force: true });
      this.#folder = undefined;
    });
  }

  #examine(peer, onAdmit) {
    this.#peers.add(peer);
    peer.onEnd = () => {
      this.#peers.delete(peer);
      peer.close();
    };
    peer.onMessage = ({ type, payload }) => {
      if (type !== "ready" || !timingSafeEqual(digest(payload.token), digest(this.token))) return peer.close();
      this.#peers.delete(peer);
      this.close();
      onAdmit(peer);
    };
  }
}
