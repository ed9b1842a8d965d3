// The routes over HTTP (DSP-46, DSP-51).

import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { createServer } from "node:http";
import { attempt } from "../lock/attempt.mjs";
import { checkAccess } from "./access.mjs";
import { asFailure, Failure, invalid, missing } from "./failure.mjs";
import { ROUTES } from "./routes.mjs";

const MAX_BODY_BYTES = 1_048_576;
const STATUSES = {
  invalid: 400, unauthorized: 401, forbidden: 403, missing: 404, method: 405, conflict: 409,
  "too-large": 413, "media-type": 415, internal: 500, host: 502, table: 503,
};

/** Resolves to a server that is listening. Port 0 is any free one. `allowNoToken` is the user's wish of DSP-47. */
export async function listen(dispatcher, { port = 0, address = "127.0.0.1", allowNoToken = false } = {}) {
  // Node's own refusal of a request with no Host would not be JSON.
  const server = createServer({ requireHostHeader: false }, async (request, response) => {
    const [status, answer] = await serve(dispatcher, request, response, allowNoToken).then(
      (fields) => [200, { ok: true, ...fields }],
      (error) => [STATUSES[asFailure(error).kind], asFailure(error).answer],
    );
    response.statusCode = status;
    response.setHeader("Content-Type", "application/json; charset=utf-8").end(JSON.stringify(answer));
  });
  await once(server.listen(port, address), "listening");
  // An error that has no listener, as from a failed accept, would end the process (INV-8).
  return server.on("error", (error) => dispatcher.alert(`the server lost a client: ${error.message}`));
}

async function serve(dispatcher, request, response, allowNoToken) {
  const { settings } = dispatcher;
  const [, path, query] = /^([^?]*)(.*)/.exec(request.url);
  const prefix = settings.routePrefix.replace(/\/$/, "");
  const route = path.startsWith(prefix) ? ROUTES.get(path.slice(prefix.length)) : null;
  if (!route) throw missing("there is no such route");
  if (!route.unguarded) checkAccess({ ...settings, allowNoToken }, request);
  if (request.method !== route.method) {
    response.setHeader("Allow", route.method);
    throw new Failure("method", "route", `this route takes ${route.method}`);
  }
  const input = route.method === "GET" ? Object.fromEntries(new URLSearchParams(query)) : await readJson(request);
  return route.run(dispatcher, input);
}

async function readJson(request) {
  const bytes = await readBody(request);
  const value = isUtf8(bytes) ? attempt(() => JSON.parse(bytes.toString())) : undefined;
  if (value === undefined) throw invalid("the body is not JSON in UTF-8");
  return value;
}

/** The rest of a body that is too large is read and dropped, or its sender might never see the answer. */
function readBody(request) {
  return new Promise((resolve, reject) => {
    const tooLarge = () => reject(new Failure("too-large", "validate", `the body exceeds ${MAX_BODY_BYTES} bytes`));
    const chunks = [];
    let size = 0;
    if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) return tooLarge();
    request.on("data", (chunk) => ((size += chunk.length) > MAX_BODY_BYTES ? tooLarge() : chunks.push(chunk)));
    request.on("end", () => resolve(Buffer.concat(chunks))).on("error", reject);
  });
}
