"""Takes a case that passes, and breaks each of its steps in turn, as SQLite's tests do.

The case is played once behind the gate, to record its points: the port's system calls and its callbacks. It is then
played again for each point, with one trouble there. The trouble is lifted, the port is given time to put things right
and some ordinary work, and the play is judged by the invariants, and against a control: the same play with no trouble.

| Pure | |
|---|---|
| `points.py` | What a point, a trouble and a fault are, and how they are put into words. |
| `likeness.py` | At which points a trouble is tried, and which of those are alike. |
| `outcomes.py` | What a play showed, and how it may differ from its control. |

| With processes and files | |
|---|---|
| `sight.py` | Which point a system call is, if any. |
| `rig.py` | The adapters that one play after another uses. |
| `injector.py` | Records the points of a play, or brings about its fault and lifts it. |
| `subject.py` | What a profile has to tell: its `sweeping.py` says what its port owes, and how that recovers. |
| `play.py` | One play: the case's steps, and the aftermath. |
| `sweep.py` | The plays of many points, and the confirming of a finding. |
| `steps.py` | The way into a case. |
| `exploration.py` | Every case of a profile, for `muster explore`. |
"""
