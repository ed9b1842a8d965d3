// What follows a verdict: the fallback receipt, and archiving. The row says what is still to do (DSP-33 to DSP-37).

import { join } from "node:path";
import { attempt } from "../lock/attempt.mjs";
import { formatReceipt } from "./messages.mjs";
import { FALLBACK_MARKER, WORKER_MARKER } from "./results.mjs";

export class Aftermath {
  #dispatcher;
  // What was done is remembered too, so that it is not done again if neither marker nor row can be written.
  #receipted = new Set();
  #archived = new Map();

  constructor(dispatcher) {
    this.#dispatcher = dispatcher;
  }

  /** The tokens to write with the verdict `event`. */
  dues(row, event, deliverable) {
    const { settings, sidecars } = this.#dispatcher;
    // If an error leaves it open whether a receipt is due, `sendReceipt` looks again.
    const receipt = settings.watch.autoReceipt && !attempt(() => this.#needsNoReceipt(row, deliverable));
    const archive = event === "finish" && row.get("sess")
      && (row.get("autodel") === "1" || sidecars.read(row.wid, "autoDelete") !== null);
    return { ...(receipt && { notify: "pending" }), ...(archive && { archived: "pending" }) };
  }

  awaitsReceipt(row) {
    const { autoReceipt } = this.#dispatcher.settings.watch;
    return autoReceipt && ["DONE", "FAILED"].includes(row.status) && row.get("notify") === "pending";
  }

  awaitsArchiving(row) {
    return row.status === "DONE" && row.get("archived") === "pending" && !row.get("deleted");
  }

  async sendReceipt(row, deliverable) {
    if (!this.awaitsReceipt(row)) return;
    const dispatcher = this.#dispatcher;
    const recipient = row.get("report_to");
    if (!this.#needsNoReceipt(row, deliverable)) {
      if (!recipient.startsWith("session-")) {
        await dispatcher.revise(row, { tokens: { notify: "undeliverable" } });
        return dispatcher.alert(`${row.wid} gets no receipt: ${recipient} is no session`);
      }
      const error = await this.#deliver(recipient, formatReceipt(row, this.#reportPath(row, deliverable)));
      if (error) return dispatcher.alert(`${row.wid} receipt to ${recipient} failed: ${error.message}`);
      this.#receipted.add(row.wid);
      dispatcher.results.mark(row.wid, FALLBACK_MARKER);
    }
    await dispatcher.revise(row, { tokens: { notify: null } });
    this.#receipted.delete(row.wid);
  }

  async archive(row) {
    if (!this.awaitsArchiving(row)) return;
    const dispatcher = this.#dispatcher;
    const sessionId = row.get("sess");
    if (!this.#archived.has(row.wid)) {
      const { error } = sessionId ? await dispatcher.host.tryCall("archive", { sessionId }) : { error: "no session" };
      this.#archived.set(row.wid, error ? "failed" : "ok");
      dispatcher.alert(`${row.wid} autoDelete: ${error ? `archive failed: ${error}` : `archived ${sessionId}`}`);
    }
    await dispatcher.revise(row, { tokens: { archived: this.#archived.get(row.wid) } });
    this.#archived.delete(row.wid);
  }

  /** Throws if the evidence cannot be read (DSP-33, DSP-35). */
  #needsNoReceipt(row, deliverable) {
    const marked = (marker) => this.#dispatcher.results.hasMarker(row.wid, marker);
    if (!row.get("report_to") || this.#receipted.has(row.wid) || marked(FALLBACK_MARKER)) return true;
    if (deliverable.kind === "none" || !marked(WORKER_MARKER)) return false;
    if (deliverable.kind === "unknown") throw new Error("its deliverable cannot be read");
    return true;
  }

  /** Resolves to the last try's error, or to null once one is accepted. */
  async #deliver(recipient, text) {
    const { host, clock, settings } = this.#dispatcher;
    for (let tries = 1; ; tries++) {
      const error = await host.prompt(recipient, text).then(() => null, (failure) => failure);
      if (!error || tries >= settings.watch.autoReceiptRetries) return error;
      await clock.sleep(settings.watch.autoReceiptRetryMs);
    }
  }

  #reportPath({ wid }, deliverable) {
    const { results, sidecars } = this.#dispatcher;
    if (deliverable.name) return join(results.folder, deliverable.name);
    const sidecar = (name) => attempt(() => sidecars.read(wid, name));
    return sidecar("reportFile") || results.reportPath(wid, sidecar("taskname") || "report");
  }
}
