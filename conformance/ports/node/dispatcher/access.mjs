// Who may use the routes (DSP-47, DSP-48).

import { createHash, timingSafeEqual } from "node:crypto";
import { Failure } from "./failure.mjs";

const LOCAL_HOSTS = ["127.0.0.1", "[::1]", "localhost"];
const LOOPBACK = /^(::1$|(::ffff:)?127\.)/;

const forbidden = (message) => new Failure("forbidden", "auth", message);

/** Throws unless the request may be served. It looks at no body. */
export function checkAccess({ token, allowNoToken, allowedOrigins, allowedHosts }, { method, headers, socket }) {
  const { origin } = headers;
  if (origin === undefined ? headers["sec-fetch-site"] === "cross-site" : !allowedOrigins.includes(origin)) {
    throw forbidden("this origin is not in allowedOrigins");
  }
  const host = headers.host?.replace(/:[0-9]*$/, "").toLowerCase();
  if (![...LOCAL_HOSTS, ...allowedHosts].some((allowed) => allowed.toLowerCase() === host)) {
    throw forbidden("this Host is not in allowedHosts");
  }
  const local = LOOPBACK.test(socket.remoteAddress) && !("forwarded" in headers || "x-forwarded-for" in headers);
  if (!token && !allowNoToken) throw forbidden("set a token, or listen with allowNoToken");
  if (!token && !local) throw forbidden("with no token, only local clients are served");
  if (token && !isToken(headers["x-celes-center-token"] ?? "", token)) {
    throw new Failure("unauthorized", "auth", "the token is missing or wrong");
  }
  if (method === "POST" && !/^application\/json[ \t]*(;|$)/i.test(headers["content-type"] ?? "")) {
    throw new Failure("media-type", "validate", "Content-Type must be application/json");
  }
}

/** Digests are of one length, so the time taken tells nothing. Node gives a header's bytes as Latin-1. */
function isToken(header, token) {
  const digest = (text, encoding) => createHash("sha256").update(text, encoding).digest();
  return timingSafeEqual(digest(header, "latin1"), digest(token, "utf8"));
}
