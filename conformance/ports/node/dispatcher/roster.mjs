// The workers that this dispatcher has spawned, until it has seen their verdicts (DSP-54).

export class Roster {
  #wids = new Set();
  #lost = new Set();

  add(wid) {
    this.#wids.add(wid);
  }

  has(wid) {
    return this.#wids.has(wid);
  }

  /** Forgets the workers that have their verdict in `table`. */
  noteVerdicts(table) {
    for (const row of this.#rowsIn(table).values()) if (row.terminal) this.#wids.delete(row.wid);
  }

  /** The wids that have no row with an owner in `table`, less those that had none at the last call either. */
  newlyLost(table) {
    const [rows, before] = [this.#rowsIn(table), this.#lost];
    this.#lost = new Set([...this.#wids].filter((wid) => !rows.get(wid)?.owner));
    return [...this.#lost].filter((wid) => !before.has(wid));
  }

  /** Of several rows with one wid, the last counts (REG-13). */
  #rowsIn(table) {
    return new Map(table.rows.filter((row) => this.has(row.wid)).map((row) => [row.wid, row]));
  }
}
