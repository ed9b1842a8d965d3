// What each route does (DSP-46, DSP-50). `input` is the body of a POST, or the query of a GET.

import { checkArguments, checkTarget } from "./arguments.mjs";
import { Failure, missing } from "./failure.mjs";
import { hostFailure } from "./host.mjs";
import { reportUsage } from "./listing.mjs";
import { spawnByRoute } from "./spawn.mjs";

export const ROUTES = new Map([
  ["/health", { method: "GET", unguarded: true, run: () => ({}) }],
  ["/spawn", { method: "POST", run: spawnByRoute }],
  ["/usage", { method: "GET", run: (dispatcher, input) => reportUsage(dispatcher, sessionOf(dispatcher, input)) }],
  ["/archive", { method: "POST", run: archive }],
  ["/presets", { method: "GET", run: presets }],
  ["/preset", { method: "POST", run: selectPreset }],
]);

function sessionOf(dispatcher, input) {
  const { wid, sessionId = dispatcher.readTable().find(wid)?.get("sess") } = checkTarget(input);
  if (!sessionId) throw missing(`there is no worker ${wid} with a session`);
  return { sessionId };
}

async function archive(dispatcher, input) {
  const session = sessionOf(dispatcher, input);
  await dispatcher.host.call("archive", session);
  return session;
}

async function presets({ host }) {
  const { presets } = await host.call("presets");
  if (!Array.isArray(presets)) throw hostFailure("presets", "the host's answer has no presets");
  return { presets };
}

async function selectPreset({ host }, input) {
  const args = checkArguments(input, { sessionId: "string", agentPreset: "string" }, ["sessionId", "agentPreset"]);
  const { outcome, detail } = await host.call("selectPreset", args);
  const refused = (why, more) => new Failure("conflict", "preset", `session ${args.sessionId} ${why}`, more);
  if (outcome === "locked") throw refused("has had a turn", { code: "agent-preset-locked" });
  if (outcome === "no-agent") throw refused("has no live agent", { code: "agentPreset.select-refused", detail });
  if (outcome !== "selected") throw hostFailure("selectPreset", "the host's answer has no known outcome");
  return args;
}
