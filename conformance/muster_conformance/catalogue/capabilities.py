"""What an adapter may declare, and what follows for a case that needs something undeclared."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Literal

import msgspec

from muster.core import spec
from muster_conformance import profiles
from muster_conformance.adapters.protocol import Greeting
from muster_conformance.catalogue.requirements import requirements
from muster_conformance.errors import NotApplicable, Skip
from muster_conformance.text import show_value


class Capability(msgspec.Struct, forbid_unknown_fields=True):
    """One entry of spec/tables/capabilities.toml, which explains the fields."""

    kind: Literal["control", "part"]
    means: str
    includes: list[str] = []
    binds: list[str] = []


@cache
def capabilities_by_profile() -> dict[str, dict[str, Capability]]:
    return msgspec.convert(spec.table_data("capabilities"), dict[str, dict[str, Capability]])


@cache
def _extensions() -> set[str]:
    return {requirement.extension for requirement in requirements().values() if requirement.extension}


@cache
def known_names() -> set[str]:
    """Every capability and extension."""
    return _extensions().union(*capabilities_by_profile().values())


def capability(name: str, profile: str) -> Capability | None:
    """A capability as a case of `profile` needs it. An extension is one only where that profile says so."""
    tables = capabilities_by_profile()
    searched = [tables.get(profile, {})] if name in _extensions() else tables.values()
    return next((table[name] for table in searched if name in table), None)


def with_included(greeting: Greeting) -> Greeting:
    """The greeting, with the capabilities that those declared stand for."""
    included = [
        name
        for table in capabilities_by_profile().values()
        for declared in greeting.capabilities
        if declared in table
        for name in table[declared].includes
    ]
    return msgspec.structs.replace(greeting, capabilities=list(dict.fromkeys(greeting.capabilities + included)))


def why_not_run(profile: str, cited: Sequence[str], needs: Sequence[str], greeting: Greeting) -> Skip | None:
    """A missing extension or optional part makes a case inapplicable. A missing control only leaves it unjudged."""
    if profile not in greeting.profiles:
        return Skip(f"the adapter does not declare the profile {profile}. Declare it, or choose others with --profile")
    for name in cited:
        if (extension := requirements()[name].extension) and not greeting.declares(extension):
            return NotApplicable(f"the adapter does not declare the extension {extension}")
    controls = {}
    for need in needs:
        if not greeting.declares(need):
            needed = capability(need, profile)
            if needed is None or needed.kind == "part":
                return NotApplicable(f"the adapter does not declare {need}, which is optional")
            controls[need] = needed.means.partition(". ")[0]
    if not controls:
        return None
    wanted = ", and ".join(f"{name} (the port {means})" for name, means in sorted(controls.items()))
    return Skip(f"the adapter has to declare {wanted}")


def unknown_names(greeting: Greeting) -> list[str]:
    return [name for name in greeting.capabilities + greeting.extensions if name not in known_names()]


def _is_known_version(claimed: str) -> bool:
    def numbers(version: str) -> list[int]:
        return [int(part) for part in version.split(".")]

    return bool(re.fullmatch(r"[1-9][0-9]?\.[0-9]{1,3}", claimed)) and numbers(claimed) <= numbers(spec.version())


def obstacles(greeting: Greeting, named: Sequence[str]) -> Iterator[str]:
    """The reasons for which a run with this adapter would judge less than was meant. `named` are from --profile."""
    declared = ", ".join(map(show_value, greeting.profiles)) or "none"
    for profile in named:
        if profile not in greeting.profiles:
            yield f"the profile {profile} is named, but the adapter does not declare it. It declares {declared}"
    for profile in greeting.profiles:
        if not named and profile not in profiles.NAMES:
            yield f"the adapter declares the profile {show_value(profile)}, which the spec does not know"
    if not named and not greeting.profiles:
        yield "the adapter declares no profile"
    if greeting.spec is not None and not _is_known_version(greeting.spec):
        yield (
            f"the adapter claims version {show_value(greeting.spec)} of the spec, and this Muster knows none after "
            f"{spec.version()}. Upgrade Muster, or mend `spec` in `hello`"
        )
    # A misspelt part or extension would pass for one that the port lacks, and its cases would not apply.
    undeclared = [name for name in known_names() if not greeting.declares(name)]
    for name in unknown_names(greeting):
        for meant in get_close_matches(name.lower(), undeclared, n=1, cutoff=0.85):
            yield f"the adapter declares {name!r}, which the spec does not know. Write {meant!r}"
