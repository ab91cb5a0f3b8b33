"""Every expected failure. A message names the cause and, where there is one, the cure."""


class SegmentServiceError(Exception):
    """The base of every error that this package raises on purpose."""

    code = "unavailable"
    status = 503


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


class StoreSetupError(UnavailableError):
    """The store answered, but waiting will not help: a wrong password, database or schema."""
