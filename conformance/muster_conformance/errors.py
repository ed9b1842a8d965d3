"""The ways in which a case, or a whole run, can end early."""


class SuiteError(Exception):
    """The suite cannot do its job. This is no verdict on the port."""


class CaseEnded(Exception):
    """`details` are labelled blocks of text for the report. A step that judges several rules names the broken one."""

    def __init__(self, message: str, details: dict[str, str] | None = None, requirement: str | None = None) -> None:
        super().__init__(message)
        self.details = details or {}
        self.requirement = requirement
        self.step = -1


class Mismatch(CaseEnded):
    """The port did something that the case's requirements forbid."""


class Breached(Mismatch):
    """The port broke an invariant, which is the `requirement`, whatever the case was written to show."""


class PortError(CaseEnded):
    """The port threw, or in some other way gave no answer that can be judged."""


class WrongShape(PortError):
    """A result does not fit its schema. Shapes are the adapter's to convert, so this says nothing of the port."""


class AdapterBroke(PortError):
    """The adapter exited, or broke the protocol, and has to be replaced."""


class AdapterExited(AdapterBroke):
    """The adapter's process has ended, and the suite had not killed it."""


class ProtocolError(AdapterBroke):
    """The adapter printed something that the protocol does not allow. This says nothing of the port."""


class AdapterHung(AdapterBroke):
    def __init__(self, op: str, seconds: float, hint: str) -> None:
        super().__init__(f"no reply to {op} within {seconds:g} s. {hint}")
        self.op = op


class Skip(CaseEnded):
    """The case was not judged, for want of a control or a means, or because its premise never came about.

    The message says what would let it be judged. A MUST's case that ends so makes the verdict incomplete.
    """


class NotApplicable(Skip):
    """The case is about something optional that the port lacks, so the port cannot break its requirement this way."""


class Allowed(CaseEnded):
    """The port met the requirement by a refusal that the case allows, so the remaining steps do not apply."""
