"""Stops a process tree at its file calls, so that the suite can delay, fail or kill it there.

It rests on seccomp_unotify(2), and needs neither a privilege nor a hook in the program:

1. `enter.py` goes before the program's command. It installs the filter of `filter.py` on itself, hands the filter's
   listener to the suite, and becomes the program. Every thread and child inherits the filter.
2. The kernel now stops each call that `syscalls.py` lists before it runs, and `gate.py` receives it.
3. `calls.py` says what the call asks for, and `paths.py` which file it means, however that is spelt.
4. The suite lets the call go on, leaves it waiting, answers it in the kernel's place, or kills the tree.

This package knows nothing of tables or locks. It is a means of testing, and no sandbox.
"""
