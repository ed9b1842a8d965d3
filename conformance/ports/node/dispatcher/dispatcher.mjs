// A dispatcher: its settings, its timer, and what its tools, routes and patrol share.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { asJudged, claim } from "../engine/claim.mjs";
import { logTo } from "../engine/log.mjs";
import { attempt } from "../lock/attempt.mjs";
import { liveness, ownerLiveness, thisProcess } from "../lock/processes.mjs";
import { every, sleep } from "../lock/timers.mjs";
import { moveRow, setTokens } from "../registry/changes.mjs";
import { read, update } from "../registry/store.mjs";
import { parseStamp } from "../registry/time.mjs";
import { Host } from "./host.mjs";
import { Launcher } from "./launcher.mjs";
import { Patrol } from "./patrol.mjs";
import { Results } from "./results.mjs";
import { Roster } from "./roster.mjs";
import { changedSettings } from "./settings.mjs";
import { Sidecars } from "./sidecars.mjs";

const REAL_CLOCK = { now: Date.now, sleep, every };

export class Dispatcher {
  #probe;
  #tablePath;
  #stopTimer;

  /** `callHost(name, args)` resolves to the result of one of the session host's calls, or throws its reason. */
  constructor({ settings, callHost, self = thisProcess, clock = REAL_CLOCK, probe = liveness }) {
    this.settings = changedSettings(null, settings);
    this.self = self;
    this.clock = clock;
    this.#probe = probe;

    const base = this.settings.workerBase;
    this.#tablePath = join(base, "registry.tsv");
    this.sidecars = new Sidecars(base);
    this.results = new Results(base);
    const logs = ["watcher.log", "alerts.log"].map((name) => logTo(join(base, name), clock.now));
    this.log = logs[0];
    this.alert = (text) => logs.forEach((log) => log(text));

    this.host = new Host(callHost, () => this.settings.hostTimeoutMs);
    this.roster = new Roster();
    this.launcher = new Launcher(this);
    this.patrol = new Patrol(this);
    this.#replaceTimer();
  }

  /** Changes some settings, and returns them all (DSP-2). */
  configure(change) {
    const before = this.settings.watch;
    this.settings = changedSettings(this.settings, change);
    if (["enabled", "intervalMs"].some((name) => this.settings.watch[name] !== before[name])) this.#replaceTimer();
    return this.settings;
  }

  close() {
    this.#stopTimer?.();
    this.host.close();
  }

  /** The evidence `owner` of ENG-31: "own", "dead" or "other" (DSP-22). */
  ownerOf(row) {
    return { self: "own", dead: "dead" }[ownerLiveness(row, this.self, this.#probe)] ?? "other";
  }

  /** The instant of a row's `started_at`, or null. */
  startOf(row) {
    return parseStamp(row.startedAt, this.settings.timeZone);
  }

  readTable() {
    const table = read(this.#tablePath);
    this.roster.noteVerdicts(table);
    return table;
  }

  async updateTable(change) {
    attempt(() => mkdirSync(this.settings.workerBase, { recursive: true }));
    const changing = (table) => ({ result: change(table), table });
    const { result, table } = await update(this.#tablePath, changing, this.settings.registryLock);
    this.roster.noteVerdicts(table);
    return result;
  }

  /** In `table`, claims a row if it is foreign, sets `tokens`, and makes the move `event` if there is one. */
  edit(table, judged, { tokens = {}, event, reason }) {
    const { wid } = asJudged(table, judged); // DSP-30
    const now = this.clock.now();
    if (!judged.isOwn(this.self)) claim(table, this.self, judged, now);
    const row = setTokens(table, this.self, { wid, tokens });
    return event ? moveRow(table, this.self, { wid, event, now, reason }) : row;
  }

  /** Saves one `edit`, and resolves to the new row. */
  revise(judged, change) {
    return this.updateTable((table) => this.edit(table, judged, change));
  }

  /** DSP-20 */
  #replaceTimer() {
    const { enabled, intervalMs } = this.settings.watch;
    this.#stopTimer?.();
    this.#stopTimer = enabled ? this.clock.every(intervalMs, () => this.patrol.round()) : null;
  }
}
