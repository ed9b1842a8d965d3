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


class PortError(CaseEnded):
    """The port threw, or its reply has the wrong shape. The adapter itself still works."""


class AdapterBroke(PortError):
    """The adapter exited, or broke the protocol, and has to be replaced."""


class AdapterHung(AdapterBroke):
    def __init__(self, op: str, seconds: float) -> None:
        hint = "The port may be stuck, or the adapter may not flush its output after each line."
        super().__init__(f"no reply to {op} within {seconds:g} s. {hint}")
        self.op = op


class Skip(CaseEnded):
    """The case cannot run with this adapter, or on this machine."""


class Allowed(CaseEnded):
    """The port took another path that the spec allows, so the remaining steps do not apply."""
