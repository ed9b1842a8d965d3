// Runs the vectors of `muster fixtures export` on an adapter, with no Python. spec/vectors.md defines them.
// It shares no code with the port, so that it can judge it.
//
//   node run-export.mjs EXPORT_FOLDER [ADAPTER...]
import { isUtf8 } from "node:buffer";
import { spawn } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";

const REPLY_LIMIT_MS = 20_000;
const [folder = "", ...given] = process.argv.slice(2);
const command = given.length ? given : [process.execPath, fileURLToPath(new URL("adapter.mjs", import.meta.url))];
if (!fs.existsSync(join(folder, "vectors.json"))) {
  console.error("usage: node run-export.mjs EXPORT_FOLDER [ADAPTER...], where the folder holds vectors.json");
  process.exit(2);
}

let child, replies;
let lastId = 0;

/** The reply to one request, whose `args` are JSON text. An adapter that has ended or hung is replaced. */
async function ask(op, args) {
  if (!child) {
    child = spawn(command[0], command.slice(1), { stdio: ["pipe", "pipe", "inherit"] });
    child.stdin.on("error", () => {}); // A dead adapter shows as a missing reply.
    replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    if (op !== "hello") await ask("hello", '{"protocol":1}');
  }
  const timer = setTimeout(() => child.kill("SIGKILL"), REPLY_LIMIT_MS);
  child.stdin.write(`{"id":${++lastId},"op":"${op}","args":${args}}\n`);
  const { value: line, done } = await replies.next();
  clearTimeout(timer);
  if (done) child = undefined;
  return done ? { error: "the adapter ended or hung" } : JSON.parse(line);
}

const map = () => Object.create(null);
const addOne = (counts, key) => (counts[key] = (counts[key] ?? 0) + 1);

function framesIn(data) {
  if (data.length === 0) return [];
  const size = 4 + data.subarray(0, 4).reduce((length, byte) => length * 256 + byte, 0);
  let message = null;
  try {
    if (size <= data.length && isUtf8(data.subarray(4, size))) message = JSON.parse(data.toString("utf8", 4, size));
  } catch {}
  return [{ size, message }, ...framesIn(data.subarray(size))];
}

function describeTable(path) {
  const lines = fs.existsSync(path) ? fs.readFileSync(path, "latin1").split("\n") : [];
  const seen = { lines: lines.map(btoa), copies: map(), rows: map() };
  for (const [number, line] of lines.entries()) {
    addOne(seen.copies, btoa(line));
    if (/[^ \t\r]/.test(line)) addOne(seen, "filled");
    const bytes = Buffer.from(line.replace(/\r$/, ""), "latin1");
    const [wid, started_at, status, ...extra] = bytes.toString().split("\t");
    if (!isUtf8(bytes) || extra.length === 0) continue;
    const row = { line: number, started_at, status, cr: line.endsWith("\r"), words: map(), keys: map(), tokens: map() };
    for (const word of extra.join(" ").match(/[^ ]+/g) ?? []) {
      const [, key = "", value] = /^(?:([^=]*)=)?(.*)$/s.exec(word);
      addOne(row.words, word);
      (row.tokens[key] ??= map())[addOne(row.keys, key)] = { value, after: { ...row.keys } };
    }
    seen.rows[wid] = wid in seen.rows ? "repeated" : row;
  }
  return seen;
}

function valueAt(seen, pointer) {
  const keys = pointer.split("/").map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  return keys.slice(1).reduce((value, key) => (Object.hasOwn(value ?? {}, key) ? value[key] : null), seen) ?? null;
}

const holds = (seen, { at, is, values }) =>
  values.some((value) => isDeepStrictEqual(value, valueAt(seen, at))) === (is === "one of");

const { profiles, capabilities = [], extensions = [] } = (await ask("hello", '{"protocol":1}')).result;
const declared = [...profiles, ...capabilities, ...extensions];
const scratch = fs.mkdtempSync(join(tmpdir(), "muster-export-"));
const path = join(scratch, "registry.tsv");
let [passed, failed, skipped] = [0, 0, 0];
for (const { id, level, requirements, needs, table, op, args, accept } of JSON.parse(
  fs.readFileSync(join(folder, "vectors.json"), "utf8"),
)) {
  if (!needs.every((need) => declared.includes(need))) {
    skipped++;
    continue;
  }
  if (table === null) fs.rmSync(path, { force: true });
  else fs.writeFileSync(path, table, "base64");
  const reply = await ask(op, JSON.stringify({ ...(typeof args === "string" ? JSON.parse(args) : args), path }));
  const seen = { ...reply, frames: framesIn(Buffer.from(reply.result?.data ?? "", "base64")), ...describeTable(path) };
  const broken = accept.map((checks) => checks.find((check) => !holds(seen, check)));
  if (broken.every(Boolean)) {
    const [{ at, is, values }, show] = [broken[0], (value) => JSON.stringify(value).slice(0, 200)];
    const difference = reply.error ?? `${at} is ${show(valueAt(seen, at))}, and has to be ${is} ${show(values)}`;
    console.log(`FAILED ${id} (${level}: ${requirements.join(", ")})\n  ${difference}`);
    failed++;
  } else {
    passed++;
  }
}
child?.stdin.end();
fs.rmSync(scratch, { recursive: true });
console.log(`${passed} passed, ${failed} failed, ${skipped} skipped`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
