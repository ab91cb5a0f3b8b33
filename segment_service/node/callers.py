"""Who drew how many IDs from this node, and which errors its callers got."""

import logging
from collections import Counter
from dataclasses import dataclass

from segment_service.errors import SegmentServiceError
from segment_service.generators.contract import Sample
from segment_service.records.tokens import Token

log = logging.getLogger(__name__)

TOKEN_IDS = "segment_token_ids_total"
REQUEST_ERRORS = "segment_request_errors_total"


@dataclass(slots=True)
class Tally:
    """The IDs that one token drew. A fast path keeps it, and adds to it with no look-up."""

    ids: int = 0


class Callers:
    def __init__(self) -> None:
        self.anonymous = Tally()  # where no token is needed
        self.errors: Counter[tuple[str, str]] = Counter()  # by protocol and code
        self._tallies: dict[tuple[str, str], Tally] = {}  # by the token's ID and name

    def tally(self, token: Token) -> Tally:
        return self._tallies.setdefault((token.id, token.name), Tally())

    @property
    def ids(self) -> int:
        """Of every kind, by all callers."""
        return self.anonymous.ids + sum(tally.ids for tally in self._tallies.values())

    def samples(self) -> list[Sample]:
        drawn = [
            Sample(TOKEN_IDS, "IDs drawn or leased.", {"token": id, "name": name}, tally.ids)
            for (id, name), tally in self._tallies.items()
        ]
        errors = [
            Sample(REQUEST_ERRORS, "Error replies.", {"protocol": protocol, "code": code}, count)
            for (protocol, code), count in self.errors.items()
        ]
        return drawn + errors


def as_expected(error: Exception) -> SegmentServiceError:
    """The error that a caller is told of. A bug's own text goes only to the log."""
    if isinstance(error, SegmentServiceError):
        return error
    log.error("a request broke", exc_info=error)
    internal = SegmentServiceError("an internal error; the server's log has the cause")
    internal.code, internal.status = "internal", 500
    return internal
