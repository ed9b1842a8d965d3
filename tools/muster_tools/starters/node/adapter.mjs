// Speaks Muster's adapter protocol: one JSON request on each line of stdin, one reply on each line of stdout.
import { createInterface } from "node:readline";
import * as registry from "./registry.mjs";

const handlers = {
  hello: () => ({
    protocol: 1,
    name: "my port",
    pid: process.pid,
    profiles: ["registry"],
    // Cases that need anything else are skipped: "zones", "provisioning", "stop", "lone-surrogates".
    capabilities: ["pid", "clock"],
    extensions: [],
  }),
  "registry.read": registry.read,
  "registry.find": registry.find,
  "registry.numbers": registry.numbers,
  "registry.age": registry.age,
  "registry.summary": registry.summary,
  "registry.add": registry.add,
  "registry.set": registry.set,
  "registry.move": registry.move,
};

console.log = console.error; // stdout is for replies alone

for await (const line of createInterface({ input: process.stdin })) {
  const { id, op, args } = JSON.parse(line);
  let reply;
  try {
    reply = { result: (await handlers[op](args)) ?? {} };
  } catch (error) {
    const isRefusal = error instanceof registry.Refusal;
    reply = isRefusal ? { refused: error.code, message: error.message } : { error: String(error?.stack ?? error) };
  }
  process.stdout.write(JSON.stringify({ id, ...reply }) + "\n");
}
