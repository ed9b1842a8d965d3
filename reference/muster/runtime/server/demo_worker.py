"""The worker that `muster serve` runs when it is given none. It counts words, and shows what frames can do."""

from muster.runtime.worker import Turn, run_worker


async def count_words(turn: Turn) -> str:
    words = turn.text.split()
    if words[:1] == ["fail"]:
        raise RuntimeError("I was told to fail")
    if words[:1] == ["ask"] and not (decision := await turn.ask(f"I plan to count {len(words)} words.")):
        return f"I counted nothing, since you said: {decision.feedback or 'no'}"
    turn.write("Counting…\n")
    turn.emit("usage", {"sessionStats": {"turns": len(turn.history) + 1}})
    return f"Turn {len(turn.history) + 1} has {len(words)} words."


if __name__ == "__main__":
    run_worker(count_words)
