// A queue of `{ content, sender }` for each session (ENG-3 to ENG-7).

export class Mailbox {
  #queues = new Map();
  #receivers = new Map();
  #cap;
  #closed = false;

  constructor(cap) {
    this.#cap = cap;
  }

  /** Gives false if the queue is full. A message that is sent `evenIfFull` is never refused (ENG-7). */
  send(session, message, { evenIfFull = false } = {}) {
    const [receiver] = this.#receivers.get(session) ?? [];
    if (receiver) receiver(message);
    else if (this.pending(session) >= this.#cap && !evenIfFull) return false;
    else listIn(this.#queues, session).push(message);
    return true;
  }

  /** Waits for the oldest message. Gives null if `signal` aborts, or the mailbox is closed, before there is one. */
  async recv(session, signal) {
    if (signal?.aborted) return null;
    if (this.pending(session) > 0) return this.#queues.get(session).shift();
    if (this.#closed) return null;
    return new Promise((resolve) => {
      const receivers = listIn(this.#receivers, session);
      const abort = () => receive(null);
      const receive = (message) => {
        receivers.splice(receivers.indexOf(receive), 1);
        if (receivers.length === 0) this.#receivers.delete(session);
        signal?.removeEventListener("abort", abort);
        resolve(message);
      };
      receivers.push(receive);
      signal?.addEventListener("abort", abort);
    });
  }

  poll(session) {
    const messages = this.#queues.get(session) ?? [];
    this.purge(session);
    return messages;
  }

  pending(session) {
    return this.#queues.get(session)?.length ?? 0;
  }

  purge(session) {
    this.#queues.delete(session);
  }

  /** Ends every wait, now and later. Queued mail can still be taken (ENG-5). */
  close() {
    this.#closed = true;
    for (const receive of [...this.#receivers.values()].flat()) receive(null);
  }
}

const listIn = (lists, key) => lists.get(key) ?? lists.set(key, []).get(key);
