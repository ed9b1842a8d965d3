"""`python -m muster_tools.interleavings` checks every setting, or with `--quick` the smaller ones.

With `--lost-row`, it draws the shortest way in which two writers that meet a dead holder's lock lose a row.
"""

import sys

from muster_tools.interleavings.diagram import sequence_diagram
from muster_tools.interleavings.search import HARMS, search
from muster_tools.interleavings.world import DEAD_PID, Setting

DEAD_LOCK = b"%d\t0\tleft" % DEAD_PID
QUICK = {
    "no lock": Setting(sweeps=True),
    "an empty lock, and an older writer": Setting(lock=b"", older=1),
    "a dead holder's lock, and two writers": Setting(writers=2, lock=DEAD_LOCK, sweeps=True),
    "no lock, with flock": Setting(flock=True),
}
SLOW = {
    "a dead holder's lock": Setting(lock=DEAD_LOCK, sweeps=True),
    "an empty lock": Setting(lock=b""),
    "a dead holder's lock, with flock": Setting(lock=DEAD_LOCK + b",flock", flock=True),
}


def main() -> int:
    if sys.argv[1:] == ["--lost-row"]:
        result = search(Setting(writers=2, crashes=0, lock=DEAD_LOCK), {"a lost row": HARMS["a lost row"]})
        print(sequence_diagram(result.moves) if result.harm else "no row can be lost\n", end="")
        return bool(result.harm)
    for name, setting in (QUICK if sys.argv[1:] == ["--quick"] else QUICK | SLOW).items():
        result = search(setting)
        print(f"{name}: {result.harm or 'no harm'} in {result.worlds:,} states", flush=True)
        if result.harm:
            print(sequence_diagram(result.moves), end="")
            return 1
    return 0


sys.exit(main())
