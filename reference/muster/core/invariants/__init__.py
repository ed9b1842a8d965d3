"""The invariants of spec/invariants.md: what holds of every run, as functions of what can be seen from outside.

| Module | Judges |
|---|---|
| `changes.py` | nothing; it finds the rows that differ between two readings of a table |
| `rows.py` | one such change: INV-1 to INV-4 |
| `promises.py` | the table against receipts, turns and replies, and a port at rest: INV-4 to INV-9 |
| `answers.py` | what racing writers were told, against the table that they left |
| `handles.py` | successive answers about a supervisor's handle, which keeps no table |
| `watching.py` | a live table whose writer is unknown, and may be in the midst of a write |

Each function yields a `Breach` for whatever is wrong. It is the caller that knows whether an exception applies, since
only the caller knows who else has written, and what has been made to fail. The suite's observer is one caller, and
`watching.py` another.
"""
