"""Starts the `muster` command."""

import sys


def main() -> None:
    try:
        from muster_tools import cli

        cli.run()
    except KeyboardInterrupt:  # most of a short command's life is over before `cli` can answer one
        sys.stderr.write("muster: interrupted\n")
        sys.exit(130)


if __name__ == "__main__":
    main()
