"""The rules for workers that spawn workers. A worker's `ancestors` are its parent, that one's parent, and so on."""

from collections.abc import Iterable, Sequence

from muster.core.refusal import Code, Refusal

DEFAULT_MAX_DEPTH = 3


class Places:
    """Counts the workers at work against the cap.

    A worker shares its place with one descendant at a time, as `make` does with its jobs. So a parent can always get
    its children done one after another, however it waits for them, and no unrelated worker ever takes its place.
    """

    def __init__(self, cap: int, at_work: Iterable[tuple[str, Sequence[str]]]) -> None:
        self._cap = cap
        self._holders: set[str] = set()  # those at work that have no descendant at work
        self._sharers: set[str] = set()  # the ancestors of those at work
        for wid, ancestors in at_work:
            self.take(wid, ancestors)

    def has_room(self, wid: str, ancestors: Sequence[str]) -> bool:
        has_place = wid in self._holders or wid in self._sharers or not self._holders.isdisjoint(ancestors)
        return has_place or len(self._holders) < self._cap

    def take(self, wid: str, ancestors: Sequence[str]) -> None:
        self._sharers.update(ancestors)
        self._holders.difference_update(ancestors)
        if wid not in self._sharers:
            self._holders.add(wid)


def require_depth(ancestors: Sequence[str], max_depth: int) -> None:
    """Refuses a worker that would be too deep. One that the operator spawns has depth 1."""
    if len(ancestors) >= max_depth:
        limit = f"this server's limit on the depth of workers is {max_depth} (--max-depth)"
        raise Refusal(Code.FORBIDDEN, f"{ancestors[0]} may not spawn workers, since {limit}; do the task yourself")


def require_authority(caller: str | None, wid: str, ancestors: Sequence[str], to: str) -> None:
    """Lets the operator, who is no `caller`, act on any worker, and a worker only on those under it."""
    if caller is not None and caller not in ancestors:
        whom = "itself" if wid == caller else f"{wid}, which is not one of its own workers"
        raise Refusal(Code.FORBIDDEN, f"{caller} may not {to} {whom}; that is for its parent or the operator")


def require_operator(caller: str | None) -> None:
    """Keeps plans for the operator. If a parent could approve, it could have a child do what it may not do itself."""
    if caller is not None:
        raise Refusal(Code.FORBIDDEN, f"{caller} is a worker, and only the operator decides on plans")


def require_may_wait(caller: str, ancestors: Sequence[str], wids: Sequence[str]) -> None:
    """Refuses a wait that could never end."""
    if circle := [wid for wid in wids if wid == caller or wid in ancestors]:
        raise Refusal(Code.BAD_INPUT, f"{caller} cannot wait for itself or a worker above it: leave out {circle[0]}")


def signed(text: str, sender: str | None, ancestors: Sequence[str]) -> str:
    """Gives a message as its recipient reads it. It names a sender other than the recipient's parent or operator."""
    return text if sender is None or sender in ancestors[:1] else f"[from {sender}] {text}"
