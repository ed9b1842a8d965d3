"""Starts the `muster` command."""

import atexit
import gc
import sys


def main() -> None:
    # Collecting garbage during the imports, and again at exit, would take a fifth of a short command's time.
    gc.disable()  # until `cli` has imported the command
    atexit.register(gc.freeze)
    try:
        from muster_tools import cli

        cli.run()
    except KeyboardInterrupt:  # most of a short command's life is over before `cli` can answer one
        sys.stderr.write("muster: interrupted\n")
        sys.exit(130)


if __name__ == "__main__":
    main()
