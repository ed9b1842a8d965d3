// Takes a PROVISIONING row to RUNNING or FAILED, for a spawn and for a retry (DSP-11 to DSP-15).
//
// A task is `{ wid, brief, name, workspace, recipient, provider, model, effort, preset }`.

import { fold } from "../registry/values.mjs";
import { isTableTrouble } from "./failure.mjs";
import { hostFailure } from "./host.mjs";
import { formatPrompt, sessionTitle } from "./messages.mjs";
import { WORKER_MARKER } from "./results.mjs";

/** The model settings of a task, from those that were `chosen` and the defaults. */
export const modelOf = (settings, chosen) => ({
  provider: chosen.provider ?? settings.defaultProvider,
  model: chosen.model ?? settings.defaultModel,
  effort: chosen.effort ?? settings.defaultEffort,
  preset: chosen.preset ?? undefined,
});

export class Launcher {
  #dispatcher;
  #inFlight = new Set();
  #owed = new Map(); // By wid, the last write of a launch, if the table could not take it.

  constructor(dispatcher) {
    this.#dispatcher = dispatcher;
  }

  /** The wids whose rows a round must leave to their launch (DSP-31). */
  get unfinished() {
    return new Set([...this.#inFlight, ...this.#owed.keys()]);
  }

  /** Tries the owed writes again (DSP-15). */
  makeUp() {
    return Promise.allSettled([...this.#owed].map(([wid, write]) => this.#writeOrOwe(wid, write)));
  }

  /** Resolves to what the host made. If a call fails, `fail(row, reason)` saves that, and the Failure is thrown. */
  async launch(row, task, fail) {
    const dispatcher = this.#dispatcher;
    const { wid } = row;
    let session;
    this.#inFlight.add(wid);
    try {
      session = await this.#create(task);
      row = await this.#noteSession(row, session.sessionId);
      await this.#brief(session, task);
      await this.#writeOrOwe(wid, () => this.#noteRunning(row, session.sessionId));
      return session;
    } catch (error) {
      if (error.kind !== "host") throw error;
      const failed = this.#writeOrOwe(wid, () => fail(row, `${error.step}: ${error.message}`));
      await failed.catch((refusal) => dispatcher.log(`${wid} is left as it is: ${refusal.message}`));
      if (error.step === "sessions.prompt") await dispatcher.host.stop(session.sessionId); // It may have arrived.
      throw error;
    } finally {
      this.#inFlight.delete(wid);
    }
  }

  async #create({ wid, name, workspace, preset }) {
    const { host, settings } = this.#dispatcher;
    const workspaceId = workspace ? idFrom("workspace", await host.call("workspace", { path: workspace })) : undefined;
    const place = workspace ? { workspaceId } : { cwd: settings.workerBase };
    const created = await host.call("create", { ...place, agentPreset: preset });
    const agentPreset = created.agentPreset ?? undefined;
    return { sessionId: idFrom("create", created), title: sessionTitle(wid, name), workspaceId, agentPreset };
  }

  async #brief({ sessionId, title }, task) {
    const { host, results } = this.#dispatcher;
    const { wid, name, provider, model, effort } = task;
    await host.call("rename", { sessionId, title });
    if (provider && model) {
      await host.call("selectModel", { sessionId, provider, model, reasoningEffort: effort || undefined });
    }
    const text = formatPrompt(task, results.reportPath(wid, name), results.markerPath(wid, WORKER_MARKER));
    await host.prompt(sessionId, text);
  }

  async #noteSession(row, sessionId) {
    try {
      return await this.#dispatcher.revise(row, { tokens: { sess: sessionId } });
    } catch (error) {
      if (isTableTrouble(error)) return row; // The write of RUNNING has `sess` too.
      await this.#dispatcher.host.tryCall("archive", { sessionId }); // DSP-14
      throw error;
    }
  }

  async #noteRunning(row, sessionId) {
    try {
      await this.#dispatcher.revise(row, { tokens: { sess: sessionId }, event: "start" });
    } catch (error) {
      if (!isTableTrouble(error)) await this.#dispatcher.host.stop(sessionId); // DSP-14
      throw error;
    }
  }

  async #writeOrOwe(wid, write) {
    this.#owed.delete(wid);
    try {
      // One call that fails should not leave the row PROVISIONING until the next round (DSP-70).
      await write().catch((error) => (error.code === "io-error" ? write() : Promise.reject(error)));
    } catch (error) {
      if (!isTableTrouble(error)) throw error;
      this.#owed.set(wid, write);
    }
  }
}

/** The id in the answer to `workspace` or `create`. One that a row could not hold is of no use (REG-36). */
function idFrom(call, result) {
  const id = call === "create" ? result.sessionId : result.workspaceId;
  if (typeof id === "string" && id !== "" && (call !== "create" || fold(id.toWellFormed()) === id)) return id;
  throw hostFailure(call, "the host's answer has no usable id");
}
