"""Generates tables and values, aimed at where languages differ: whitespace, numbers, encodings, lengths, dates.

The first choice in every list is the plainest, since Hypothesis shrinks towards it.
"""

import re
from collections.abc import Iterator

import lark
from hypothesis import strategies as st
from hypothesis.extra.lark import from_lark
from hypothesis.strategies import SearchStrategy, sampled_from

from muster.core import spec
from muster_conformance.fuzz.targets import without_each
from muster_conformance.scenes.scene import CONSTANTS

ME: int = CONSTANTS["pid"]
OTHER: int = CONSTANTS["other"]
WHITESPACE = " \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"

_ODD_TEXT = [*"=-#\"'\\%$&汉🐝\0\x1b\x7f\u200b\ufffd", "e\u0301", "\u212b", "${pid}", "\\1", "proc=1", "retries=9"]
_ODD_BYTES = [b"\xff", b"\xe9", b"\xe6\xb1", b"\xc0\x8a", b"\xed\xa0\xbd", b"\xef\xbb\xbf", b"\r\n", b"\n\n", b""]
_ODD_NUMBERS = "0 -1 +7 007 010 12abc 0x10 1e3 1_2 1.0 ١٢ １ - 999999999 1000000000 2147483647 2147483648 4294967297"
_SIMPLIFICATIONS = [
    (rb" [^ \t\r\n]*|(?<=\t)[^ \t\n]* ", b""),
    (rb"[\xc0-\xff][\x80-\xbf]*|[^\n -~]", b""),
    (rb"(?m)^[^\t\n]{3,}(?=\t)", b"W9"),
    (rb"(?i)(?<=\t)(?:RUNNING|DONE|FAILED|PROVISIONING|STOPPED)[^\t\r\n]*", b"RUNNING"),
    (rb"(?<=\t)[^\t\r\n]+(?=\r?\n)", b""),
]


def joined(pieces: SearchStrategy[str], most: int, least: int = 0) -> SearchStrategy[str]:
    return st.lists(pieces, min_size=least, max_size=most).map("".join)


text = joined(sampled_from(["a", "b", *WHITESPACE, *_ODD_TEXT]) | sampled_from("ab "), 5, least=1)
_setting = st.tuples(sampled_from(["a", "title", "brief", "ws", "sess"]), st.just("v") | text)
values = st.lists(
    _setting | sampled_from([("sess", "s1"), ("state", "in-turn"), ("a", "")]), min_size=1, max_size=3
).map(dict)
reasons = text | sampled_from(["", "a" * 200, "a" * 201, "a" * 199 + "🐝🐝", "🐝" * 150, "汉" * 201])
_word = joined(sampled_from(["a", *WHITESPACE[3:], *_ODD_TEXT]), 3, least=1)

wids = sampled_from(["W1", "W1", "W2", "W10", "W3", "W4"])
_any_wid = sampled_from(
    ["W1", "W2", "W10", "W3"] * 4 + ["w1", "W1-a", "#1", "审计", "a b", "__proto__", "W\u2028x", "W\x85x"]
)
_stamp = sampled_from([CONSTANTS["stamp"]] * 5 + ["2026-01-01_08:00:00", "soon", "2026-02-31_00:00:00Z"])
_status = sampled_from(["RUNNING"] * 4 + ["DONE", "FAILED"])
_odd_status = sampled_from(["PROVISIONING", "STOPPED", "running", "Done", "FAILED_x", "failed (2)"])
_unknown_status = sampled_from(["PAUSED", "RUNNING2", "DONE_", "UNDONE", "ſtopped", "constructor", ""])

_key = sampled_from(["a", "sess", "title", "ws", "workspace", "proc", "pid", "ppid", "retries", "state", "A", "a.b"])
_value = sampled_from(["1", "2", str(ME), str(OTHER), f"{ME}0", "idle", "in-turn"]) | _word
_number = sampled_from(["1", "2", *_ODD_NUMBERS.split()])
_token = st.one_of(
    sampled_from(
        [
            "a=1",
            "a=2",
            "a=",
            "sess=s1",
            "state=idle",
            "state=in-turn",
            "ws=/a",
            "workspace=/b",
            "prose",
            "=a",
            "a=e\u0301",
        ]
    ),
    st.builds("{}={}".format, sampled_from(["proc", "retries", "pid"]), _number),
    st.builds("{}={}".format, _key, _value),
)
_plain_owner = sampled_from([[], [f"proc={ME}"], [f"proc={ME}"], [f"proc={ME}"], [f"proc={OTHER}"], [f"pid={ME}"]])
_owner = _plain_owner | _number.map(lambda number: [f"proc={number}"])
_extra = st.builds(lambda words, owner: " ".join(words + owner), st.lists(_token, max_size=3), _owner)

_grammar = lark.Lark(spec.grammar_source("registry"), parser="lalr", start=["row", "extra", "stamp"])
_grammar_extra = from_lark(_grammar, start="extra", explicit={"KEY": _key, "VALUE": _value, "PROSE": _word})
_grammar_row = from_lark(
    _grammar,
    start="row",
    explicit={"WID": _any_wid, "STARTED_AT": _stamp, "STATUS": _status | _odd_status, "EXTRA": _grammar_extra},
)


def _row(status: SearchStrategy[str], form: str = "{}\t{}\t{}\t{}") -> SearchStrategy[str]:
    return st.builds(form.format, _any_wid, _stamp, status, _extra)


_odd_line = st.one_of(
    sampled_from(["", " ", "a note", "W1", "W2\tsoon", "wid\tstarted_at\tstatus\textra"]),
    _row(_odd_status),
    _row(_unknown_status),
    sampled_from(["{}\t{}\t{}", "{}\t{}\t{}\t{}\r", "{} \t{}\t{}\t{}", "{}\t{}\t{}\tb=1\t{}"]).flatmap(
        lambda form: _row(_status, form)
    ),
    st.builds("W1{}\t{}\tDONE\t".format, sampled_from(WHITESPACE), _stamp),
    _grammar_row,
)
_line = (_row(_status) | _odd_line.map(str)).map(str.encode)  # `map` keeps the odd lines from being flattened
changeable_row = st.builds(
    "W1\t2026-01-01_00:00:00Z\t{}\t{}proc={}{}\n".format,
    sampled_from(["RUNNING"] * 4 + ["PROVISIONING"]),
    sampled_from(["", "a=1 a=2 ", "state=in-turn title=Do it ", "title=a sess=s1 title=b ", "retries=1 "]),
    st.just(ME),
    sampled_from(["", "", "", "\r"]),
).map(str.encode)


@st.composite
def tables(draw: st.DrawFn, corpus: list[bytes], last_line: SearchStrategy[bytes] | None = None) -> bytes:
    """A few lines, built from the grammar or taken from the corpus, and now and then damaged byte by byte."""
    line = _line | sampled_from(corpus) if corpus else _line
    data = b"".join(each + b"\n" for each in draw(st.lists(line, min_size=1, max_size=3)))
    if last_line is not None and draw(sampled_from([False, True, True])):
        data += draw(last_line)
    match draw(sampled_from(["whole"] * 4 + ["splice"] * 2 + ["Latin-1", "blank line", "no final LF", "BOM", "long"])):
        case "splice":
            at, removed = draw(st.integers(0, 1000)) % len(data), draw(sampled_from([0, 1, 5]))
            inserted = draw(sampled_from([*_ODD_BYTES, *map(str.encode, WHITESPACE)]) | sampled_from(_ODD_BYTES))
            return data[: len(data) - at - 1] + inserted + data[len(data) - at - 1 + removed :]
        case "Latin-1":
            return data.replace(b"\n", b"\xe9\n", 1)
        case "blank line":
            return data.replace(b"\n", b"\n\n", 1)
        case "no final LF":
            return data[:-1]
        case "BOM":
            return b"\xef\xbb\xbf" + data
        case "long":
            return data[:-1] + b" brief=" + "汉".encode() * draw(sampled_from([1, 300, 1400])) + b"\n"
    return data


def simpler_tables(data: bytes) -> Iterator[bytes]:
    """The table less some lines, less a word of an `extra`, less an odd character, or with a plain column."""
    yield from map(b"".join, without_each(re.findall(b"[^\n]+\n?|\n", data)))
    for pattern, plain in _SIMPLIFICATIONS:
        for found in re.finditer(pattern, data):
            yield data[: found.start()] + plain + data[found.end() :]
    yield data + b"\n"


stamps = st.one_of(
    st.builds(
        "{}-{}_{}{}".format,
        sampled_from(["2026", "2025", "2024", "2000", "2100", "1970", "2038", "9998"]),
        sampled_from(
            ["03-01", "01-01", "02-28", "02-29", "02-30", "02-31", "04-31", "12-31", "13-01", "00-10", "06-00"]
        ),
        sampled_from(["12:00:00", "00:00:00", "23:59:59", "07:08:09", "01:30:00", "25:00:00", "00:60:00", "00:00:61"]),
        sampled_from(["Z", "", "Z", "Zx"]),
    ),
    # The hours around the clock changes in New York and Berlin.
    st.builds("2025-{}_0{}:30:00".format, sampled_from(["11-02", "10-26", "03-09", "03-30"]), sampled_from("123")),
    from_lark(_grammar, start="stamp"),
    sampled_from(["soon", "-", "1"]),
)
