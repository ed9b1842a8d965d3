// Runs conformance scenarios, which speak only HTTP, through a relay on loopback that changes no message.
// Usage: node scenarios.mjs BASE SCENARIO...
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const [base, ...scenarios] = process.argv.slice(2);
for (const scenario of scenarios) {
  const muster = new StdioClientTransport({ command: "muster", args: ["mcp", "--base", base, "--", "cat"] });
  const http = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  http.onmessage = (message) => muster.send(message);
  muster.onmessage = (message) => http.send(message);
  await muster.start();
  const relay = createServer((request, response) => http.handleRequest(request, response)).listen(0, "127.0.0.1");
  await once(relay, "listening");

  const args = ["server", "--url", `http://127.0.0.1:${relay.address().port}/mcp`, "--scenario", scenario];
  const [status] = await once(spawn("node_modules/.bin/conformance", args, { stdio: "inherit" }), "exit");
  if (status !== 0) process.exitCode = 1;
  await muster.close();
  relay.close().closeAllConnections();
}
