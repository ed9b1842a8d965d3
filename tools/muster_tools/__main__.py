"""Starts the `muster` command. It imports nothing of ours until it can say that the installation is broken."""

import os
import sys

# These could give a wrong answer from a broken installation. The others are short, and look only when they fail.
_CHECKED_FIRST = ("check", "explore", "fixtures", "fuzz", "init", "mcp", "mutants", "serve", "spec")


def main() -> None:
    try:
        if sys.argv[1:2] and sys.argv[1] in _CHECKED_FIRST:
            _leave_if_broken()
        from muster_tools import cli

        cli.run()
    except KeyboardInterrupt:  # most of a short command's life is over before `cli` can answer one
        sys.stderr.write("muster: interrupted\n")
        sys.exit(130)
    except Exception as error:
        if os.environ.get("MUSTER_DEBUG"):
            raise
        _leave_if_broken(error)
        sys.stderr.write(f"muster: internal error, {error!r}. Set MUSTER_DEBUG=1 to see where, and please report it.\n")
        sys.exit(2)


def _leave_if_broken(error: Exception | None = None) -> None:
    from muster_tools import installation

    if complaint := installation.complaint(error):
        sys.stderr.write(f"muster: {complaint}\n")
        sys.exit(2)


if __name__ == "__main__":
    main()
