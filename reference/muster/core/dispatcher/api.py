"""The HTTP API as data: its routes (DSP-46), who may use them, and the status of each failure."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

from muster.core.dispatcher import messages as m
from muster.core.dispatcher.settings import Settings
from muster.core.legacy import TOKEN_HEADER
from muster.core.refusal import Code, Refusal

MAX_BODY_BYTES = 1 << 20

_LOOPBACK_NAMES = "127.0.0.1", "[::1]", "localhost"
_PORT = re.compile(r":[0-9]*\Z")


class Route(NamedTuple):
    """A GET takes its arguments from the query, and a POST from the body."""

    method: str
    path: str
    about: str
    takes: type[m.Arguments]
    gives: type[m.Answer]
    is_public: bool = False


HEALTH = Route("GET", "/health", "Shows that the server is up.", m.Arguments, m.Answer, is_public=True)
SPAWN = Route("POST", "/spawn", "Starts a worker.", m.SpawnByRoute, m.Spawned)
USAGE = Route("GET", "/usage", "Tells what a session has used.", m.Target, m.UsageReport)
ARCHIVE = Route("POST", "/archive", "Hides a session, and keeps its log.", m.Target, m.Archived)
PRESETS = Route("GET", "/presets", "Lists the host's presets.", m.Arguments, m.Presets)
PRESET = Route("POST", "/preset", "Changes the preset of a blank session.", m.SelectPreset, m.PresetSelected)
ROUTES = HEALTH, SPAWN, USAGE, ARCHIVE, PRESETS, PRESET

STATUSES = {
    400: ("bad-input", "bad-wid", "bad-value"),
    401: ("bad-token",),
    403: ("forbidden",),
    404: ("not-found",),
    405: ("bad-method",),
    409: ("wid-taken", "duplicate", "overtaken", "busy", "agent-preset-locked", "agentPreset.select-refused"),
    413: ("too-large",),
    415: ("bad-type",),
    502: ("host-failed",),
    503: ("disk-failed",),
}


def status_of(code: str) -> int:
    """Gives the HTTP status of a failure, by its cause (DSP-51)."""
    return next((status for status, codes in STATUSES.items() if code in codes), 500)


def check_access(method: str, headers: Mapping[str, str], peer: str | None, settings: Settings, is_open: bool) -> None:
    """Refuses a request as DSP-47 and DSP-48 say. `headers` is looked up in lower case.

    `is_open` says that the program has asked for local clients to be served while no token is set.
    """
    host, origin = _PORT.sub("", headers.get("host", "")).lower(), headers.get("origin")
    if host not in (*_LOOPBACK_NAMES, *map(str.lower, settings.allowed_hosts)):
        raise Refusal(Code.FORBIDDEN, f"the host name {host[:80]!r} is not in allowedHosts")
    if origin not in (None, *settings.allowed_origins):
        raise Refusal(Code.FORBIDDEN, "the request's origin is not in allowedOrigins")
    if origin is None and headers.get("sec-fetch-site") == "cross-site":
        raise Refusal(Code.FORBIDDEN, "the request comes from another site")
    if not settings.token:
        if not is_open:
            raise Refusal(Code.FORBIDDEN, "the routes are closed: set a token, or pass open_without_token=True")
        if not _is_loopback(peer) or "forwarded" in headers or "x-forwarded-for" in headers:
            raise Refusal(Code.FORBIDDEN, "with no token set, only direct requests from this machine are served")
    elif not hmac.compare_digest(_digest(headers.get(TOKEN_HEADER, "")), _digest(settings.token)):
        raise Refusal(Code.BAD_TOKEN, f"the header {TOKEN_HEADER} is missing or wrong")
    if method == "POST" and headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(Code.BAD_TYPE, "the body must be sent with Content-Type: application/json")


def _digest(token: str) -> bytes:
    """Digests have one length, so comparing them does not even tell how long the token is."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()


def _is_loopback(peer: str | None) -> bool:
    try:
        address = ip_address(peer or "")
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped.is_loopback
    return address.is_loopback
