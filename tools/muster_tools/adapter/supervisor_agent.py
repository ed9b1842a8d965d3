"""The test agent of the supervisor chapter, as a worker."""

import asyncio
import os

from muster.runtime.worker import Turn, run_worker


async def agent(turn: Turn) -> str:
    match turn.text.split(" "):
        case ["ask"]:
            plan = "first plan"
            while not (decision := await turn.ask(plan)):
                plan = decision.feedback
            return str(turn.trust)
        case ["count", number]:
            for data in range(int(number)):
                turn.emit("count", data)
            return "counted"
        case ["wait"]:
            await asyncio.Event().wait()
        case ["fail"]:
            raise RuntimeError("as asked")
        case ["exit"]:
            os._exit(0)
    return " ".join([*(earlier.text for earlier in turn.history), turn.text])


if __name__ == "__main__":
    run_worker(agent)
