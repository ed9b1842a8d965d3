"""A frames port with an envelope of its own, which pulls from an asyncio stream with the standard library."""

import asyncio
import base64
import itertools
import json
import os
import sys


class Refused(Exception):
    pass


def validate(message):
    if not (isinstance(message, dict) and message.keys() == {"op", "words"} and isinstance(message["words"], str)):
        raise Refused("invalid-message")
    return message


def encode(message, limit):
    try:
        body = json.dumps(validate(message), ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeError:
        raise Refused("unencodable") from None
    if len(body) > limit:
        raise Refused("too-long")
    return len(body).to_bytes(4) + body


async def read_all(reader, limit, messages):
    """Returns the code that ended the stream."""
    while True:
        code = "closed"
        try:
            length, code = int.from_bytes(await reader.readexactly(4)), "truncated"
            if length > limit:
                return "too-long"
            messages.append(validate(json.loads((await reader.readexactly(length)).decode())))
        except EOFError:
            return code
        except (ValueError, RecursionError):
            return "invalid-json"
        except Refused as refusal:
            return str(refusal)


async def reading(data, cuts, end, echo, limit):
    reader, messages = asyncio.StreamReader(), []
    task = asyncio.create_task(read_all(reader, limit, messages))
    for low, high in itertools.pairwise([0, *cuts, len(data)]):
        reader.feed_data(data[low:high])
        await asyncio.sleep(0)
    if end:
        reader.feed_eof()
    await asyncio.sleep(0)
    error = None if task.cancel() else task.result()
    return {"count": len(messages), "messages": messages if echo else None, "error": error}


async def answer(op, args):
    limit = 4 << 20 if args.get("limit") is None else args["limit"]
    match op:
        case "hello":
            declared = {"profiles": ["frames"], "capabilities": ["frame-limit", "lone-surrogates"]}
            return {"protocol": 1, "name": "other envelope", "pid": os.getpid(), **declared}
        case "frames.sample":
            return {"message": {"op": "say", "words": args["text"]}}
        case "frames.encode":
            return {"data": base64.b64encode(encode(args["message"], limit)).decode()}
    if not 0 <= limit <= 0xFFFFFFFF:
        raise Refused("bad-limit")
    data = base64.b64decode(args["data"])
    return {"readings": [await reading(data, cuts, args["end"], args["echo"], limit) for cuts in args["cuts"]]}


for request in map(json.loads, sys.stdin):
    try:
        reply = {"result": asyncio.run(answer(request["op"], request["args"]))}
    except Refused as refusal:
        reply = {"refused": str(refusal)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
