"""Starts the `muster` command."""

import atexit
import gc


def main() -> None:
    # Collecting garbage during the imports, and again at exit, would take a fifth of a short command's time.
    gc.disable()  # until `cli` has imported the command
    atexit.register(gc.freeze)
    from muster_tools import cli

    cli.run()


if __name__ == "__main__":
    main()
