// A bounded queue of one worker's events (SUP-28 to SUP-30).

const DEFAULT_SIZE = 256;

export class View {
  /** How many events were lost since the view was opened. */
  dropped = 0;

  #events = [];
  #size;
  #openViews;

  constructor(openViews, size) {
    this.#size = size ?? DEFAULT_SIZE;
    this.#openViews = openViews.add(this);
  }

  show(event) {
    if (this.#events.push(event) <= this.#size) return;
    this.#events.shift();
    this.dropped++;
  }

  /** Takes the events that the view holds. They are copies, since other views hold them too. */
  read() {
    return structuredClone(this.#events.splice(0));
  }

  close() {
    this.#openViews.delete(this);
  }
}
