// What becomes of a RUNNING row (ENG-31). The watchdog, recovery and the dispatcher differ only in their evidence.

const RULES = [
  ["not-ours", { owner: "other" }, "leave"],
  ["session-unknown", { session: "unknown" }, "leave"],
  ["keep-running", { session: "running" }, "leave"],
  ["probe-error", { deliverable: "unknown" }, "leave"],
  ["delivered", { deliverable: "ok" }, "finish"],
  ["reported-failure", { deliverable: "failed" }, "fail"],
  ["recovered", { owner: "dead", recovering: true }, "fail"],
  ["stale", { owner: "dead", session: "ended" }, "alert"],
  ["age-unknown", { age: "unknown" }, "alert"],
  ["in-grace", { age: "young" }, "leave"],
  ["ghost", { owner: "dead" }, "fail"],
  ["retries-used-up", { retry: "used-up" }, "fail"],
  ["no-brief", { retry: "no-brief" }, "fail"],
  ["no-agent", { retry: "no-agent" }, "leave"],
  ["respawn", {}, "retry"],
];

/** The first rule that fits, as `{ rule, action, reason }`. `evidence.deliverable` is from deliverables.mjs. */
export function decide({ deliverable, ...evidence }) {
  const facts = { ...evidence, deliverable: deliverable.kind };
  const [rule, , action] = RULES.find(([, when]) => Object.keys(when).every((key) => facts[key] === when[key]));
  return { rule, action, reason: deliverable.reason ? `${rule}: ${deliverable.reason}` : rule };
}

/** The evidence `age`, from what `ageReached` gave (ENG-33). */
export function ageEvidence(reached) {
  if (reached === null) return "unknown";
  return reached ? "reached" : "young";
}

/** REG-20, ENG-34 */
export const retriesUsedUp = (row, maxRetries) => row.retries === null || row.retries >= maxRetries;

/** The set of the values that occur more than once, such as the wids that nobody may judge (REG-37). */
export function repeated(values) {
  const seen = new Set();
  return new Set(values.filter((value) => seen.has(value) || !seen.add(value)));
}
