"""The one way in which the reference says no."""


class Refusal(Exception):
    """A request that the specification forbids. `code` is for programs, and the message for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
