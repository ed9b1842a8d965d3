// The tools that a host gives its agent (ENG-8 to ENG-16).

import { summarize } from "../registry/summary.mjs";
import { sessionTitle } from "./sessions.mjs";
import { isBlank, shortName } from "./text.mjs";

const NAMES = new Set(["wid", "report_to"]); // These are trimmed. Other arguments are passed on as they came.

const failure = (step, error, more) => ({ ok: false, step, error, ...more });

const TOOLS = [
  {
    name: "spawn_worker",
    description: "Starts a worker on a brief, under a wid never used before. The session report_to gets its receipt.",
    required: ["wid", "brief"],
    optional: ["title", "report_to", "workspace", "provider", "model", "reasoning_effort"],
    run: spawnWorker,
  },
  {
    name: "session_send_message",
    description: "Sends a message to the session with this id, title or workspace. A worker takes it as a turn.",
    required: ["target", "content"],
    optional: [],
    run: sendMessage,
  },
  {
    name: "worker_status",
    description: "Counts and lists the workers, or shows one of them.",
    required: [],
    optional: ["wid"],
    run: workerStatus,
  },
  {
    name: "stop_worker",
    description: "Calls off a running worker's task.",
    required: ["wid"],
    optional: ["reason"],
    run: stopWorker,
  },
];

/** Each tool is `{ name, description, schema, call }`, where `call(input)` resolves to its result. */
export const toolsOf = (engine) =>
  TOOLS.map((tool) => ({
    name: tool.name,
    description: tool.description,
    schema: schemaOf(tool),
    async call(input) {
      if (engine.isShutDown) return failure("registry", "registry released"); // ENG-15
      const { args, error } = validate(tool, input);
      return error ? failure("validate", error) : tool.run(engine, args);
    },
  }));

function schemaOf({ required, optional }) {
  const properties = Object.fromEntries([...required, ...optional].map((name) => [name, { type: "string" }]));
  return { type: "object", properties, required, additionalProperties: false };
}

/** ENG-8, ENG-9 */
function validate({ required, optional }, input) {
  const args = {};
  for (const [name, value] of Object.entries(input ?? {})) {
    if (value == null || (typeof value === "string" && isBlank(value))) continue;
    if (!required.includes(name) && !optional.includes(name)) return { error: `there is no argument ${name}` };
    if (typeof value !== "string") return { error: `${name} must be a string` };
    if (!value.isWellFormed()) return { error: `${name} holds a lone surrogate` };
    args[name] = NAMES.has(name) ? value.trim() : value;
  }
  const missing = required.find((name) => !(name in args));
  return missing ? { error: `${missing} is required` } : { args };
}

async function spawnWorker(engine, { report_to, provider, model, reasoning_effort: effort, ...task }) {
  const tokens = { report_to, provider, model, effort };
  const { result: row, refusal, unsaved } = await engine.spawn({ ...task, tokens });
  if (refusal) return failure("validate", refusal.message);
  return {
    ok: true,
    wid: row.wid,
    sessionId: row.get("sess"),
    title: sessionTitle(row.wid, shortName(task.title, task.brief)),
    driven: row.get("driven") === "yes",
    ...(unsaved && { registry: `The worker's row is not saved yet: ${unsaved.message}` }), // ENG-40
  };
}

/** ENG-13 */
function sendMessage(engine, { target, content }) {
  const candidates = engine.sessions.resolve(target);
  if (candidates.length === 0) return failure("resolve", `no session matches ${target}`);
  if (candidates.length > 1) return failure("resolve", `several sessions match ${target}; use an id`, { candidates });
  const [{ id }] = candidates;
  if (!engine.mailbox.send(id, { content, sender: engine.host })) return failure("deliver", `${id} has too much mail`);
  return { ok: true, target: id };
}

/** ENG-14, ENG-42 */
function workerStatus(engine, { wid }) {
  const { rows } = engine.ledger.view();
  const describe = (row) => ({
    wid: row.wid,
    started_at: row.startedAt,
    status: row.status,
    ...Object.fromEntries(["sess", "title", "ended_at", "fail"].map((key) => [key, row.get(key)])),
    ...(engine.inherits(row) && { inherited: true }),
  });
  if (wid) {
    const row = rows.findLast((each) => each.wid === wid && (engine.owns(each) || engine.inherits(each)));
    return row ? { ok: true, worker: describe(row) } : failure("lookup", `there is no worker ${wid}`);
  }
  const [own, inherited] = [rows.filter((row) => engine.owns(row)), rows.filter((row) => engine.inherits(row))];
  return { ok: true, ...summarize(own, engine.self), workers: own.map(describe), inherited: inherited.map(describe) };
}

/** ENG-16 */
async function stopWorker(engine, { wid, reason }) {
  const row = engine.ledger.view().find(wid);
  const running = row?.status === "RUNNING" && engine.owns(row);
  const stopped = running && (await engine.close(row, { event: "stop", reason }));
  return stopped ? { ok: true, wid, status: stopped.status } : failure("lookup", `there is no running worker ${wid}`);
}
