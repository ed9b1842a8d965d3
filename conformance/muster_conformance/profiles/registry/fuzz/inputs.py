"""Draws tables and values, aimed at where languages differ: whitespace, numbers, encodings and lengths."""

from codecs import BOM_UTF8

from muster.core import grammar
from muster.core.registry.row import Row
from muster.core.registry.table import Table
from muster_conformance.fuzz.draw import Draw
from muster_conformance.fuzz.sentences import Sentences
from muster_conformance.profiles.registry.keeping import key_of, settable_tokens, words_of
from muster_conformance.scenes.variables import CONSTANTS

ME: int = CONSTANTS["pid"]
OTHER: int = CONSTANTS["other"]

_ODD_SPACES = "\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_WHITESPACE = " \t\n" + _ODD_SPACES
_ODD_TEXT = [*"=-#\"'\\%$&汉🐝\0\x1b\x7f\u200b\ufffd", "e\u0301", "\u212b", "${pid}", "\\1", "proc=1", "retries=9"]
_ODD_BYTES = [b"\xff", b"\xe9", b"\xe6\xb1", b"\xc0\x8a", b"\xed\xa0\xbd", BOM_UTF8, b"\r\n", b"\n\n", b""]
_NUMBERS = "1 2 0 -1 +7 007 010 12abc 0x10 1e3 1_2 1.0 ١٢ １ - 999999999 1000000000 2147483647 2147483648 4294967297"
_WIDS = ["W1", "W2", "W10", "W3"] * 4 + ["w1", "W1-a", "#1", "审计", "a b", "__proto__", "W\u2028x", "W\x85x"]
_STAMPS = [CONSTANTS["stamp"]] * 5 + ["2026-01-01_08:00:00", "soon", "2026-02-31_00:00:00Z"]
_STATUSES = ["RUNNING"] * 4 + ["DONE", "FAILED"]
_ODD_STATUSES = ["PROVISIONING", "STOPPED", "running", "Done", "FAILED_x", "failed (2)"]
_NOT_STATUSES = ["PAUSED", "RUNNING2", "DONE_", "UNDONE", "ſtopped", "constructor", ""]
_KEYS = ["a", "sess", "title", "ws", "workspace", "proc", "pid", "ppid", "retries", "state", "A", "a.b"]
_WORDS = "a=1 a=2 a= sess=s1 state=idle state=in-turn ws=/a workspace=/b prose =a a=e\u0301"
_OWNERS = [f"proc={ME}"] * 3 + [f"proc={OTHER}", f"pid={ME}"]
_NOT_ROWS = ["", " ", "a note", "W1", "W2\tsoon", "wid\tstarted_at\tstatus\textra"]
_NOT_COPIED = "proc", "inst", "ended_at", "fail"
_ODD_FORMS = ["{}\t{}\t{}", "{}\t{}\t{}\t{}\r", "{} \t{}\t{}\t{}", "{}\t{}\t{}\tb=1\t{}"]


def text(draw: Draw) -> str:
    return draw.text([*"ab " * 14, *_WHITESPACE, *_ODD_TEXT], 1, 5)


def values(draw: Draw) -> dict[str, str]:
    """Draws the tokens that a request sets."""
    return dict(_key_and_value(each) for each in draw.several(1, 3))


def _key_and_value(draw: Draw) -> tuple[str, str]:
    if draw.chance(0.6):
        return draw.pick(["a", "title", "brief", "ws", "sess"]), text(draw) if draw.chance(0.7) else "v"
    return draw.pick([("sess", "s1"), ("state", "in-turn"), ("a", "")])


def reason(draw: Draw) -> str:
    if draw.chance():
        return text(draw)
    return draw.pick(["", "a" * 200, "a" * 201, "a" * 199 + "🐝🐝", "🐝" * 150, "汉" * 201])


def table(draw: Draw, corpus: list[bytes], last_line: bytes = b"") -> bytes:
    """Draws a few lines, from the grammar or the corpus, and now and then damages them byte by byte."""
    data = b"".join([_line(each, corpus) + b"\n" for each in draw.several(1, 3)]) + last_line
    match draw.pick(["whole"] * 4 + ["Latin-1", "blank line", "no final LF", "BOM", "long"] + ["splice"] * 2):
        case "Latin-1":
            return data.replace(b"\n", b"\xe9\n", 1)
        case "blank line":
            return data.replace(b"\n", b"\n\n", 1)
        case "no final LF":
            return data[:-1]
        case "BOM":
            return BOM_UTF8 + data
        case "long":
            return data[:-1] + b" brief=" + "汉".encode() * draw.pick([1, 300, 1400]) + b"\n"
        case "splice" if data:
            at = len(data) - 1 - draw.below(len(data))  # from the end, so that it stays put when earlier lines go
            inserted = draw.pick([*_ODD_BYTES * 4, *map(str.encode, _WHITESPACE)])
            return data[:at] + inserted + data[at + draw.pick([0, 1, 5]) :]
    return data


def own_row(draw: Draw, corpus: list[bytes]) -> bytes:
    """Draws a line for W1 that may be changed. With a corpus, it mostly has the words of one of the user's rows."""
    status = draw.weighted({"RUNNING": 4, "PROVISIONING": 1})
    words = draw.pick(["", "a=1 a=2 ", "state=in-turn title=Do it ", "title=a sess=s1 title=b ", "retries=1 "])
    if corpus and draw.chance(0.8) and (row := users_row(draw, corpus)):
        status = draw.pick([status, status, str(row.status)])
        words = "".join(f"{word} " for word in words_of(row) if key_of(word) not in _NOT_COPIED and draw.chance(1))
    line_end = draw.weighted({"\n": 3, "\r\n": 1})
    return f"W1\t2026-01-01_00:00:00Z\t{status}\t{words}proc={ME}{line_end}".encode()


def users_row(draw: Draw, corpus: list[bytes]) -> Row | None:
    """Draws a line of the corpus, and mostly one of the first, which are the most varied."""
    rows = Table(corpus[draw.below(min(len(corpus), draw.pick([5, 50, 500, len(corpus)])))]).rows
    return rows[0] if rows else None


def users_values(draw: Draw, corpus: list[bytes]) -> dict[str, str]:
    """Draws the tokens of one of the user's rows that a request may set."""
    row = users_row(draw, corpus)
    return {key: value for key, value in (settable_tokens(row) if row else {}).items() if draw.chance(1)}


def _line(draw: Draw, corpus: list[bytes]) -> bytes:
    if corpus and draw.chance():
        first, *words = draw.pick(corpus).split(b" ")
        return b" ".join([first, *(word for word in words if draw.chance(1))])  # so that shrinking can drop words
    return (_odd_line(draw) if draw.chance() else _row(draw, _STATUSES)).encode()


def _odd_line(draw: Draw) -> str:
    match draw.pick(["no row", "odd status", "no status", "odd form", "padded wid", "grammar"]):
        case "no row":
            return draw.pick(_NOT_ROWS)
        case "odd status":
            return _row(draw, _ODD_STATUSES)
        case "no status":
            return _row(draw, _NOT_STATUSES)
        case "odd form":
            return _row(draw, _STATUSES, draw.pick(_ODD_FORMS))
        case "padded wid":
            return f"W1{draw.pick(_WHITESPACE)}\t{draw.pick(_STAMPS)}\tDONE\t"
    return _SENTENCES.of("row", draw)


def _row(draw: Draw, statuses: list[str], form: str = "{}\t{}\t{}\t{}") -> str:
    words = [_token(each) for each in draw.several(0, 3)]
    if (owner := draw.part()).chance(0.9):
        words.append(f"proc={owner.pick(_NUMBERS.split())}" if owner.chance() else owner.pick(_OWNERS))
    columns = draw.part()
    return form.format(columns.pick(_WIDS), columns.pick(_STAMPS), columns.pick(statuses), " ".join(words))


def _token(draw: Draw) -> str:
    match draw.pick(["usual", "number", "any"]):
        case "usual":
            return draw.pick(_WORDS.split())
        case "number":
            return f"{draw.pick(['retries', 'proc', 'pid'])}={draw.pick(_NUMBERS.split())}"
    return f"{draw.pick(_KEYS)}={_value(draw)}"


def _value(draw: Draw) -> str:
    return _word(draw) if draw.chance() else draw.pick(["1", "2", str(ME), str(OTHER), f"{ME}0", "idle", "in-turn"])


def _word(draw: Draw) -> str:
    return draw.text(["a", *_ODD_SPACES, *_ODD_TEXT], 1, 3)


_SENTENCES: Sentences = Sentences(
    grammar.parser("registry", "row", "extra"),
    {
        "WID": lambda draw: draw.pick(_WIDS),
        "STARTED_AT": lambda draw: draw.pick(_STAMPS),
        "STATUS": lambda draw: draw.pick(_STATUSES + _ODD_STATUSES),
        "EXTRA": lambda draw: _SENTENCES.of("extra", draw),
        "KEY": lambda draw: draw.pick(_KEYS),
        "VALUE": _value,
        "PROSE": _word,
        "PAD": lambda draw: draw.pick([" ", "   "]),
        "GAP": lambda draw: draw.pick([" ", "\t", " \t "]),
        "TAB": lambda draw: "\t",
        "EQUALS": lambda draw: "=",
    },
)
