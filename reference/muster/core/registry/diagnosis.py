"""Says why a line is not a row, and recognises a file that is not a table at all."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from muster.core import grammar
from muster.core.registry.lines import is_utf8
from muster.core.registry.table import Table

_BLANK = grammar.pattern("blank")
_COLUMNS = "wid", "started_at", "status", "extra"
_SEPARATORS = {",": "commas", ";": "semicolons", "|": "bars", " ": "spaces"}
# A wid, something that holds a date, and a status, with one of those separators for the tabs.
_OTHER_SEPARATOR = re.compile(
    r'[| ]*+[^\t,;| ]++(?: *+([,;|]) *+| ++)"?[0-9][^\t]{7,40}?[,;| "]'
    r"(?i:RUNNING|DONE|FAILED|PROVISIONING|STOPPED)"
)
_ROW_AFTER_CR = re.compile(r"\r[^\t\r]++\t[^\t\r]++\t" + grammar.expression("STATUS"))


def is_blank_line(line: bytes) -> bool:
    """Tells whether a line means nothing (REG-5)."""
    return bool(_BLANK.fullmatch(line.decode(errors="replace")))


def why_unreadable(line: bytes) -> str:
    """Says where and why a line is not a row (REG-6). lark finds the place, and the usual slips get their names."""
    if not is_utf8(line):
        return "it is not UTF-8; save the file as UTF-8"
    text = line.decode()
    if separator := _other_separator(text):
        return f"its columns are separated by {separator}, not tabs"
    mistake = grammar.first_mistake("registry", "row", text)
    assert mistake
    column = text.count("\t", 0, mistake.offset)
    content = text.split("\t")[column].strip(" ")
    if mistake.offset == len(text) and column < 2:
        cause = f"it has {column + 1} of the 4 tab-separated columns ({', '.join(_COLUMNS)})"
    elif not content:
        cause = f"its {_COLUMNS[column]} is empty"
    elif content.lower() == "status":
        cause = "it is a header, and a table has none"
    elif content.startswith('"'):
        cause = "its columns are in quotes, and a table has no quoting"
    else:
        cause = f"its status {content[:40]!r} is not PROVISIONING, RUNNING, DONE, FAILED or STOPPED"
    return f"{cause}; see character {mistake.offset + 1}"


def is_quoted(extra: str) -> bool:
    """Tells whether a column is in quotes, as a spreadsheet saves one with a comma. That hides its first token."""
    return extra.startswith('"') and extra.endswith('"')


def hides_rows(text: str) -> bool:
    """Tells whether one line holds several rows, because they end in CR alone."""
    return "\r" in text and bool(_ROW_AFTER_CR.search(text))


def foreign_format(table: Table) -> str | None:
    """Says what the file is, if it is plainly no table. Adding a row to such a file would only damage it."""
    start = b"".join(table.pieces()[:2])[:4096]
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or re.match(rb"\0?(?:[^\0]\0{1,3}){4}", start):
        return "the file is UTF-16 or UTF-32; save it as UTF-8"
    if b"\n" not in start and hides_rows(start.decode(errors="replace")):
        return "the file's lines end in CR alone; save it with LF line ends"
    if next(Table(start).each_row(), None) is None and next(table.each_row(), None) is None:
        for line in Table(start).lines():
            if separator := _other_separator(line.decode(errors="replace")):
                return f"the file's columns are separated by {separator}; save it with tabs"
            if line.startswith(b'"') and line.count(b'"\t"') >= 2:
                return "the file's columns are in quotes; save it without them"
    return None


def _other_separator(text: str) -> str | None:
    found = _OTHER_SEPARATOR.match(text)
    return _SEPARATORS[found[1] or " "] if found else None
