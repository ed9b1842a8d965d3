// Spawns three workers through the official client, and checks their answers. Usage: node client.mjs BASE
import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const args = ["mcp", "--base", process.argv[2], "--max-workers", "2", "--", "sh", "-c", "sleep 1; tr a-z A-Z"];
const client = new Client({ name: "trial", version: "1" });
await client.connect(new StdioClientTransport({ command: "muster", args }));
assert.equal((await client.listTools()).tools.length, 8);

const wids = ["one", "two", "three"];
await Promise.all(wids.map((wid) => client.callTool({ name: "spawn_worker", arguments: { wid, brief: wid } })));
const reports = [];
const onprogress = (report) => reports.push(report.message);
const waited = await client.callTool({ name: "wait_for_workers", arguments: { wids } }, undefined, { onprogress });
assert.deepEqual(waited.structuredContent.workers.map((worker) => worker.reply), ["ONE", "TWO", "THREE"]);
assert.match(reports[0], /of 3 finished/);
assert.equal((await client.callTool({ name: "wait_for_workers", arguments: { wids: ["four"] } })).isError, true);
await client.close();
console.log("The TypeScript client got three answers.");
