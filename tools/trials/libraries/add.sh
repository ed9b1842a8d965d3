#!/bin/sh
# `add.sh SUFFIX TABLE WID` adds a row under a flock(1) on the file TABLE.SUFFIX. All but the lock is as the spec asks.
# `confirm.py` sets HOLD, to stop the writer before it saves.
set -e
table=$2 wid=$3 new=$2.tmp-$$-new
exec 9>>"$table.$1"
flock 9
# The table is opened, and not tested for: `[ -e ]` cannot tell a missing file from one that the disk fails to show.
: >>"$table"
awk -F '\t' -v wid="$wid" '$1 == wid { exit 1 } 1; END { print wid "\t2026-03-01_12:00:00Z\tRUNNING\t" }' "$table" >"$new"
sync "$new"
if [ "${HOLD-}" = save ]; then echo held && read -r _; fi
mv "$new" "$table"
sync "$(dirname "$table")"
