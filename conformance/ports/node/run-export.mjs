// Runs the registry cases of `muster fixtures export` on the adapter beside this file, with no Python.
// It shares no code with the port, so that it can judge it. spec/cases.md defines the format.
import { isUtf8 } from "node:buffer";
import { spawn } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const ADAPTER = fileURLToPath(new URL("adapter.mjs", import.meta.url));
const REPLY_LIMIT_MS = 10_000;

// In text, a byte that is not UTF-8 is held as the lone surrogate U+DC00 plus that byte.
const rawByte = (byte) => String.fromCharCode(0xdc00 + byte);

function encode(text) {
  const parts = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(parts.map((part, i) => Buffer.from(i % 2 ? [part.charCodeAt(0) - 0xdc00] : part)));
}

function decode(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const size = [1, 2, 3, 4].find((length) => isUtf8(bytes.subarray(at, at + length)));
    text += size ? bytes.toString("utf8", at, at + size) : rawByte(bytes[at]);
    at += size ?? 1;
  }
  return text;
}

const readText = (path) => (fs.existsSync(path) ? decode(fs.readFileSync(path)) : null);
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function expand(value, variables) {
  const lookUp = (name) => {
    if (Object.hasOwn(variables, name)) return variables[name];
    if (name === "$") return "$";
    if (/^0x[0-9a-f]{2}$/i.test(name)) return rawByte(Number(name));
    const [, text, times] = /^(.*)\*(\d+)$/s.exec(name) ?? [];
    if (!times) throw new Error(`unknown variable ${name}`);
    return text.repeat(Number(times));
  };
  if (Array.isArray(value)) return value.map((item) => expand(item, variables));
  if (isObject(value)) return Object.fromEntries(expand(Object.entries(value), variables));
  if (typeof value !== "string") return value;
  const whole = /^\$\{([^}]*)\}$/.exec(value);
  return whole ? lookUp(whole[1]) : value.replace(/\$\{([^}]*)\}/g, (_, name) => lookUp(name));
}

/** Whether each pattern can have an item of its own. */
function fitsDistinct(patterns, items) {
  if (patterns.length === 0) return true;
  return items.some((item, i) => fits(patterns[0], item) && fitsDistinct(patterns.slice(1), items.toSpliced(i, 1)));
}

const OPERATORS = {
  $any: (patterns, value) => patterns.some((pattern) => fits(pattern, value)),
  $all: (patterns, value) => patterns.every((pattern) => fits(pattern, value)),
  $not: (pattern, value) => !fits(pattern, value),
  $exactly: (fields, value) =>
    fits(fields, value) && Object.keys(value).every((key) => value[key] === null || Object.hasOwn(fields, key)),
  $regex: (source, value) => typeof value === "string" && new RegExp(`^(?:${source})$`, "su").test(value),
  $between: ([low, high], value) => typeof value === "number" && low <= value && value <= high,
  $contains: (patterns, value) =>
    typeof value === "string"
      ? patterns.every((text) => value.includes(text))
      : Array.isArray(value) && fitsDistinct(patterns, value),
  $unordered: (patterns, value) =>
    Array.isArray(value) && value.length === patterns.length && fitsDistinct(patterns, value),
  $each: (pattern, value) => Array.isArray(value) && value.every((item) => fits(pattern, item)),
};

function fits(pattern, value = null) {
  if (Array.isArray(pattern)) {
    return Array.isArray(value) && value.length === pattern.length && pattern.every((item, i) => fits(item, value[i]));
  }
  if (!isObject(pattern)) return pattern === value;
  const operator = Object.keys(pattern).find((key) => Object.hasOwn(OPERATORS, key));
  if (operator) return OPERATORS[operator](pattern[operator], value);
  const field = (key) => (Object.hasOwn(value, key) ? value[key] : null);
  return isObject(value) && Object.keys(pattern).every((key) => fits(pattern[key], field(key)));
}

function check(what, pattern, value = null) {
  const show = (shown) => JSON.stringify(shown).slice(0, 300);
  if (!fits(pattern, value)) throw new Error(`${what}: expected ${show(pattern)}, got ${show(value)}`);
}

/** What the step `registry.table` sees of a line, or null if that is no row (REG-6). */
function viewRow(line) {
  const columns = line.replace(/\r$/, "").split("\t");
  const [wid, started_at, word = ""] = columns.slice(0, 3).map((column) => column.replace(/^ +| +$/g, ""));
  const status = /^(?:(?:PROVISIONING|RUNNING|DONE|STOPPED)$|FAILED)/i.exec(word)?.[0].toUpperCase();
  if (!wid || !started_at || !status || !line.isWellFormed()) return null;
  const extra = columns.slice(3).join("\t");
  const words = extra.match(/[^ \t]+/g) ?? [];
  const [tokens, occurrences] = [Object.create(null), Object.create(null)];
  for (const [, spelling, value] of words.map((text) => /^([^=]+)=(.*)$/s.exec(text)).filter(Boolean)) {
    const key = spelling === "workspace" ? "ws" : spelling;
    if (!occurrences[key] && value) tokens[key] = value;
    occurrences[key] = (occurrences[key] ?? 0) + 1;
  }
  return { wid, started_at, status, extra, words, tokens, occurrences };
}

class Adapter {
  #lastId = 0;

  constructor(env = {}) {
    const options = { env: { ...process.env, ...env }, stdio: ["pipe", "pipe", "inherit"] };
    this.child = spawn(process.execPath, [ADAPTER], options);
    this.child.stdin.on("error", () => {}); // A dead adapter shows as a missing reply.
    this.replies = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
  }

  async ask(op, args = {}) {
    const timer = setTimeout(() => this.stop(), REPLY_LIMIT_MS);
    this.child.stdin.write(`${JSON.stringify({ id: ++this.#lastId, op, args })}\n`);
    const { value: line, done } = await this.replies.next();
    clearTimeout(timer);
    if (done) throw new Error(`${op}: the adapter ended or hung`);
    return JSON.parse(line);
  }

  async greet() {
    return (await this.ask("hello", { protocol: 1 })).result;
  }

  stop() {
    this.child.kill("SIGKILL");
  }
}

let adapter;

function restartAdapter(env) {
  adapter?.stop();
  adapter = new Adapter(env);
  return adapter.greet();
}

const STEPS = {
  start: ({ env }) => restartAdapter(env),
  file: ({ expect }, { path }) => check("file", expect, readText(path)),
  unchanged: (_, { path, remembered }) => check("file", remembered.get(path) ?? null, readText(path)),
  remember: (_, { path, remembered }) => remembered.set(path, readText(path)),
  write({ files = {} }, { dir, remembered }) {
    for (const [name, text] of Object.entries(files)) {
      const path = resolve(dir, name);
      fs.mkdirSync(dirname(path), { recursive: true });
      fs.writeFileSync(path, encode(text));
      remembered.set(path, readText(path));
    }
  },
  "registry.table"({ rows = {}, lines: count = null, keeps = [] }, { path }) {
    const lines = (readText(path) ?? "").replace(/^\ufeff/, "").split("\n");
    const views = lines.map(viewRow);
    for (const [wid, pattern] of Object.entries(rows)) check(wid, pattern, views.findLast((row) => row?.wid === wid));
    if (count !== null) check("lines", count, lines.filter((line) => !/^[ \t]*\r?$/.test(line)).length);
    check("kept lines", { $contains: keeps }, lines);
  },
};

const hasStep = (step) =>
  (Object.hasOwn(STEPS, step.do) || step.do.startsWith("registry.")) &&
  !["save", "on", "begin", "killed", "adapters", "folders", "links"].some((field) => field in step);

async function runCase({ table, steps }, constants) {
  const dir = fs.mkdtempSync(join(tmpdir(), "muster-export-"));
  const variables = { ...constants, dir, path: join(dir, "registry.tsv") };
  const remembered = new Map();
  const setUp = typeof table === "string" ? [{ do: "write", files: { "registry.tsv": table } }] : [];
  try {
    for (const step of expand([...setUp, ...steps], variables)) {
      if (Object.hasOwn(STEPS, step.do)) {
        await STEPS[step.do](step, { dir, remembered, path: resolve(dir, step.path ?? variables.path) });
        continue;
      }
      const reply = await adapter.ask(step.do, step.args);
      if (step.or_refused?.includes(reply.refused)) return;
      check(step.do, step.refused ? { refused: { $any: step.refused } } : { result: step.expect ?? {} }, reply);
    }
  } finally {
    fs.rmSync(dir, { recursive: true });
  }
}

function readExport(folder, name) {
  if (folder && fs.existsSync(join(folder, name))) return JSON.parse(fs.readFileSync(join(folder, name), "utf8"));
  console.error(`usage: node run-export.mjs EXPORT_FOLDER, which must hold ${name}`);
  process.exit(1);
}

const { variables } = readExport(process.argv[2], "manifest.json");
const { cases } = readExport(process.argv[2], "cases/registry.json");
const { capabilities = [], extensions = [] } = await restartAdapter();
const isDeclared = (need) => capabilities.includes(need) || extensions.includes(need);
let [passed, failed, skipped] = [0, 0, 0];
for (const testCase of cases) {
  if (!testCase.steps.every(hasStep) || !(testCase.needs ?? []).every(isDeclared)) {
    skipped++;
    continue;
  }
  try {
    await runCase(testCase, variables);
    passed++;
    // The next case must not inherit this one's environment.
    if (testCase.steps.some((step) => step.do === "start")) await restartAdapter();
  } catch (error) {
    console.log(`FAILED ${testCase.id} (${testCase.requirements.join(", ")})\n  ${error.message}`);
    failed++;
    await restartAdapter();
  }
}
adapter.stop();
console.log(`${passed} passed, ${failed} failed, ${skipped} skipped`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
