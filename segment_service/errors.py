"""Every expected failure, with its HTTP status and code."""


class SegmentServiceError(Exception):
    """The base of every error that this package raises on purpose.

    `text` names the cause, and `hint` says what to do about it. `str()` gives both on one line.
    """

    code = "unavailable"
    status = 503

    def __init__(self, *args: object, hint: str = "") -> None:
        super().__init__(*args)
        self.hint = hint

    @property
    def text(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.text.rstrip('.')}. {self.hint}" if self.hint else self.text


class UnknownTagError(SegmentServiceError):
    """No tag or generator has this name."""

    code = "unknown_tag"
    status = 404


class UnavailableError(SegmentServiceError):
    """No ID can be issued safely right now. Trying again later may work."""


class ExhaustedError(SegmentServiceError):
    """The counter, layout or code length has no IDs left."""

    code = "exhausted"
    status = 409


class AuthError(SegmentServiceError):
    """The token is missing, wrong or not valid for this."""

    code = "unauthorized"
    status = 401


class ClockError(SegmentServiceError):
    """The clock cannot be trusted for a time-ordered ID."""

    code = "clock"


class ConfigError(SegmentServiceError):
    """A setting, URL or store is not usable as given."""


class BadInputError(SegmentServiceError, ValueError):
    """An argument is malformed or out of range."""

    code = "bad_request"
    status = 400


class ForbiddenError(AuthError):
    """The token is real, but for something else."""

    code = "forbidden"
    status = 403


class DisabledError(SegmentServiceError):
    """An operator has switched the tag off."""

    code = "disabled"
    status = 409


class ExistsError(SegmentServiceError):
    """The name is taken."""

    code = "exists"
    status = 409


class ConflictError(SegmentServiceError):
    """The request contradicts what a ledger already holds."""

    code = "conflict"
    status = 409


class VoidError(ConflictError):
    """The key's number is void, so no document may bear it."""

    code = "void"


class StoreSetupError(UnavailableError):
    """The store answered, but waiting will not help: a wrong password, database or schema."""


# The errors that travel over the wire, by their code.
ERRORS: dict[str, type[SegmentServiceError]] = {
    each.code: each for each in SegmentServiceError.__subclasses__() if each is not ConfigError
} | {each.code: each for each in (ForbiddenError, VoidError)}
