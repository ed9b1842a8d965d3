import asyncio
import json
import struct
import time
import timeit

import pytest

from muster.core.connection import Connection

CHUNK = 1 << 16
SENTENCE = "请核对上个月的全部账单, and list what does not add up.\n"
DATA = {
    "small frames of text": (50_000, SENTENCE[:20]),
    "small frames of objects": (50_000, {"tool": "grep", "line": 12, "ok": True}),
    "60 kB frames of ASCII": (300, "the quick brown fox\n" * 2860),
    "60 kB frames of mixed text": (300, SENTENCE * 880),
    "60 kB frames of objects": (300, [{"line": n, "text": SENTENCE[:20]} for n in range(900)]),
}


def stream_of(count, data, size):
    worker = Connection("0123456789abcdef" * 2, "worker")
    stream = b"".join(worker.send("event", "fedcba9876543210" * 2, kind="text", data=data) for _ in range(count))
    return [stream[start : start + size] for start in range(0, len(stream), size)]


def decode(chunks):
    supervisor = Connection("0123456789abcdef" * 2, "supervisor")
    return sum(len(supervisor.feed(chunk)) for chunk in chunks)


async def read_exactly(chunks):
    """The usual reader. It validates nothing."""
    reader = asyncio.StreamReader()

    async def read():
        while True:
            (length,) = struct.unpack(">I", await reader.readexactly(4))
            json.loads((await reader.readexactly(length)).decode())

    task = asyncio.create_task(read())
    for chunk in chunks:
        reader.feed_data(chunk)
        await asyncio.sleep(0)
    task.cancel()


@pytest.mark.goal
@pytest.mark.parametrize("name", DATA)
def test_decode(measure, name):
    count, data = DATA[name]
    chunks = stream_of(count, data, CHUNK)
    assert decode(chunks) == count
    measure(
        f"Decode and validate {name}",
        lambda: decode(chunks),
        baseline=lambda: asyncio.run(read_exactly(chunks)),
        goal=3 if name.startswith("small") else 1,
        items=count,
    )


def test_small_pieces(figure):
    def seconds(size):
        chunks = stream_of(1, "x" * (size - 200), 16)
        return min(timeit.repeat(lambda: decode(chunks), timer=time.process_time, number=1, repeat=15))

    figure(
        "A 1 MiB frame in pieces of 16 bytes, beside one of 128 KiB",
        lambda: f"{seconds(1 << 20) / seconds(1 << 17):>10.2f}× the time; linear is 8×",
    )
