// The sessions that can be addressed, each as `{ id, title, workspace, wid }`, and the ids of new ones.

export class Sessions {
  #byId = new Map();
  #prefix;
  #next = 0n; // A BigInt, since the table may hold a number of any length.

  constructor(prefix) {
    this.#prefix = prefix;
  }

  /** Whether `id` is the prefix and a number. */
  isNumbered(id) {
    return id.startsWith(this.#prefix) && /^[0-9]+$/.test(id.slice(this.#prefix.length));
  }

  /** Sees to it that `id` is never given out (ENG-43). */
  retire(id) {
    const next = this.isNumbered(id) ? BigInt(id.slice(this.#prefix.length)) + 1n : 0n;
    if (next > this.#next) this.#next = next;
  }

  /** ENG-1 */
  newId() {
    return `${this.#prefix}${this.#next++}`;
  }

  add({ id = this.newId(), title = null, workspace = null, wid = null }) {
    this.retire(id);
    this.#byId.set(id, { id, title, workspace, wid });
    return id;
  }

  has(id) {
    return this.#byId.has(id);
  }

  /** Whether the session that `row` names was made or adopted for it (ENG-49). */
  serves(row) {
    return this.#byId.get(row.get("sess"))?.wid === row.wid;
  }

  remove(id) {
    this.#byId.delete(id);
  }

  /** The sessions that `target` may mean, oldest first (ENG-2). */
  resolve(target) {
    if (this.has(target)) return [this.#byId.get(target)];
    const matching = (field) => [...this.#byId.values()].filter((session) => session[field] === target);
    const titled = matching("title");
    return titled.length > 0 ? titled : matching("workspace");
  }
}

/** The title of a worker's session. The wid keeps it apart from that of another worker with the same short name. */
export const sessionTitle = (wid, shortName) => (shortName ? `${wid}: ${shortName}` : wid);
