"""The specification's own files, which ship inside the package."""

from pathlib import Path
from typing import Any


def shipped_folder(package: Path, name: str) -> Path:
    """Finds a folder that a wheel has inside `package`, and a checkout has at its top."""
    in_wheel, in_checkout = package / name, package.parent.parent / name
    return in_checkout if not in_wheel.is_dir() and (in_checkout.parent / "reference/muster").is_dir() else in_wheel


FOLDER = shipped_folder(Path(__file__).parents[1], "spec")


def version() -> str:
    return (FOLDER / "VERSION").read_text("ascii").strip()


def grammar_file(name: str) -> str:
    return (FOLDER / "grammar" / name).read_text("utf-8")


def table_data(name: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads((FOLDER / "tables" / f"{name}.toml").read_text("utf-8"))
