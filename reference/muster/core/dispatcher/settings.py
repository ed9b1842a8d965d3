"""A dispatcher's settings, under the names that JSON gives them, and their defaults (DSP-1)."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from muster.core.legacy import DEFAULT_MODEL, DEFAULT_PROVIDER, ROUTE_PREFIX
from muster.core.refusal import Code, Refusal

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
Period = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
AbsolutePath = Annotated[str, msgspec.Meta(pattern=r"^/[^\x00]*$")]


class _Group(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class Watch(_Group, frozen=True):
    enabled: bool = False
    interval_ms: Period = 30_000
    max_retries: Count = 2
    grace_ms: Count = 600_000
    provisioning_stale_ms: Count = 120_000
    auto_receipt: bool = True
    auto_receipt_retries: Count = 3
    auto_receipt_retry_ms: Count = 300  # DSP-59
    recover: bool = False

    @property
    def timer_ms(self) -> int | None:
        """Gives the time from one round to the next, or None if no timer runs. A change replaces the timer (DSP-20)."""
        return self.interval_ms if self.enabled else None


class RegistryLock(_Group, frozen=True):
    stale_ms: Count = 30_000
    timeout_ms: Count = 10_000
    poll_ms: Count = 25  # DSP-59


class Settings(_Group, frozen=True):
    """One operation reads one such value from start to end, so a change never catches it halfway."""

    worker_base: AbsolutePath
    route_prefix: Annotated[str, msgspec.Meta(pattern="^(/|$)")] = ROUTE_PREFIX
    token: str = ""
    default_provider: str = DEFAULT_PROVIDER
    default_model: str = DEFAULT_MODEL
    default_effort: str = "max"
    watch: Watch = Watch()
    registry_lock: RegistryLock = RegistryLock()
    time_zone: str | None = None
    host_timeout_ms: Period = 60_000
    delete_any_session: bool = False
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    brief_roots: tuple[AbsolutePath, ...] | None = None
    workspace_roots: tuple[AbsolutePath, ...] | None = None


def read_settings(values: Mapping[str, Any]) -> Settings:
    """Checks settings that came as JSON, and refuses them whole if one is bad (DSP-3)."""
    try:
        return msgspec.convert(values, Settings)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(Code.BAD_SETTINGS, f"bad settings: {error}") from None


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Gives `settings` with the values that `changes` names, and the others as they were (DSP-2)."""
    values = msgspec.to_builtins(settings)
    for name, value in changes.items():
        is_group = isinstance(value, dict) and isinstance(values.get(name), dict)
        values[name] = values[name] | value if is_group else value
    after = read_settings(values)
    if after.worker_base != settings.worker_base:
        raise Refusal(Code.BAD_SETTINGS, "workerBase cannot change while the dispatcher runs")
    return after
