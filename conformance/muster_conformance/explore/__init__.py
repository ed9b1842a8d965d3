"""Model-checks real writers of a table, through the gate, knowing nothing of how they lock.

Each writer is a process that is stopped at every call on the table's folder. One call is let through at a time, so a
run is decided by its schedule: who goes next, and where a kill or an error strikes. The search plays one schedule after
another, each in a new folder, and judges the history that each leaves.

| Pure | |
|---|---|
| `schedules.py` | What a scenario and a schedule are. |
| `orders.py` | Which schedule comes next: fewest pre-emptions first, and none that reaches a known state. |
| `conflicts.py` | Before which calls a pre-emption can matter. |
| `waiting.py` | When a writer only polls. |
| `history.py`, `invariants.py`, `power_cut.py` | What happened in a run, and whether that broke a promise. |
| `mistakes.py`, `drawing.py`, `coverage.py` | How a finding, and a search that found none, are told. |
| `plan.py` | Which scenarios `muster explore` searches, and how deep. |

| With processes and files | |
|---|---|
| `writers.py`, `command_adapter.py` | The processes, behind their gates. |
| `folder.py`, `actions.py`, `effects.py` | The folder's files, what a call would do to them, and what it did. |
| `execution.py`, `actors.py` | One run, a call at a time. |
| `director.py` | Follows a schedule, and notes the choices that it passes. |
| `starts.py` | The starting states, which the port itself is made to leave. |
| `search.py` | Joins all of these for one scenario, and shrinks a finding. |
| `exploration.py`, `pool.py` | Many scenarios beside several partners, in several processes. |
"""
