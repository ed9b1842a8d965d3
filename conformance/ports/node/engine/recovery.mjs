// Closes the rows that a dead process left RUNNING (ENG-45 to ENG-47).

import { listDeliverables } from "./deliverables.mjs";
import { decide, repeated } from "./verdict.mjs";

/** A host calls this once, at start. `audit` gets a record of each verdict. */
export async function recover(engine, { audit = () => {}, env = process.env } = {}) {
  if (env.CELESTEA_WORKER_RECOVER?.trim() !== "1" || engine.isShutDown) return;
  const { rows, takenWids } = engine.ledger.view();
  const several = repeated(rows.map((row) => row.wid));
  const deliverableOf = listDeliverables(engine.resultsFolder, takenWids);

  const isOrphan = (row) =>
    row.status === "RUNNING" && engine.isForThisHost(row) && !several.has(row.wid) && engine.ownerOf(row) === "dead";

  async function close(row) {
    const evidence = { owner: "dead", session: "absent", deliverable: deliverableOf(row.wid), recovering: true };
    const { action, reason } = decide(evidence);
    const closed = action !== "leave" && (await engine.close(row, { event: action, reason, claiming: true }));
    if (closed) audit({ event: "worker_recovered", wid: row.wid, status: closed.status, reason });
  }

  await Promise.all(rows.filter(isOrphan).map(close));
}
