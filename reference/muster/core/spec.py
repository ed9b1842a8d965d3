"""The specification's own files, which ship inside the package."""

from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent.parent / "spec"


def grammar_file(name: str) -> str:
    return (FOLDER / "grammar" / name).read_text("utf-8")


def table_data(name: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads((FOLDER / "tables" / f"{name}.toml").read_text("utf-8"))
