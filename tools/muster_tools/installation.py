"""Finds what is wrong with Muster's own installation, so that no port is blamed for it.

A missing fixture would otherwise go unnoticed, and a library that is too old would spoil verdicts.
"""

import csv
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path


def complaint(error: BaseException | None = None) -> str | None:
    """Says what is broken and how to mend it, or gives None. `error` is what made the caller ask."""
    try:
        own = metadata.distribution("muster-spec")
        problem = next(_damaged_files(own), None) or next(_unmet_requirements(own), None)
    except metadata.PackageNotFoundError:  # run from the sources, with no record to compare them with
        problem = None
    except ImportError as missing:
        problem = str(missing)
    if not problem and isinstance(error, ImportError):
        problem = str(error)
    return problem and f"the installation is broken: {problem}. Install Muster again, in a new environment"


def _damaged_files(own: metadata.Distribution) -> Iterator[str]:
    """Reads the installer's record itself, since `Distribution.files` leaves out the files that are missing."""
    top = Path(str(own.locate_file("")))
    for name, _, size in csv.reader((own.read_text("RECORD") or "").splitlines()):
        if size and name.partition("/")[0] in ("muster", "muster_conformance", "muster_tools"):
            if not os.access(file := top / name, os.R_OK):
                yield f"{file} is missing or unreadable"
            elif file.stat().st_size != int(size):
                yield f"{file} has been changed or cut short"


def _unmet_requirements(own: metadata.Distribution) -> Iterator[str]:
    """Looks at what Muster needs, at what those need, and so on."""
    from packaging.requirements import Requirement

    needing, seen = [own], set()
    for distribution in needing:
        for requirement in (Requirement(text) for text in distribution.requires or () if "extra ==" not in text):
            if requirement.name in seen or (requirement.marker and not requirement.marker.evaluate()):
                continue
            seen.add(requirement.name)
            try:
                needing.append(found := metadata.distribution(requirement.name))
            except metadata.PackageNotFoundError:
                yield f"{requirement.name} is not installed"
                continue
            if distribution is own and not requirement.specifier.contains(found.version, prereleases=True):
                yield f"it needs {requirement}, and has {found.version}"
