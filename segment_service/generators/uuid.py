"""UUIDs as text. They are safe to make in any thread, and after any fork."""

import secrets

import uuid_utils

from segment_service.core.kinds import UUID
from segment_service.errors import UnknownTagError
from segment_service.system.forks import PerProcess

from .contract import StatelessGenerator

_MULTICAST = 1 << 40  # set in a node that is random, so it is no network card's address
_CLOCK_SEQUENCES = 1 << 14

_seeded = PerProcess(uuid_utils.reseed_rng)  # the library's own hook misses forks made in C


def make_uuids(version: int, count: int) -> list[str]:
    _seeded.get()
    if version == 4:
        return [str(uuid_utils.uuid4()) for _ in range(count)]
    if version == 7:
        return [str(uuid_utils.uuid7()) for _ in range(count)]
    if version not in (1, 6):
        raise UnknownTagError("there is no such UUID version here: use 1, 4, 6 or 7")
    make = uuid_utils.uuid1 if version == 1 else uuid_utils.uuid6
    texts: list[str] = []
    # No node outlasts its clock sequences, so a clock that stands or goes back repeats nothing.
    while (left := count - len(texts)) > 0:
        node = secrets.randbits(48) | _MULTICAST
        texts += [str(make(node, sequence)) for sequence in range(min(left, _CLOCK_SEQUENCES))]
    return texts


class Uuids(StatelessGenerator):
    kind = UUID

    @staticmethod
    def take_in_thread(name: str, count: int) -> list[str]:
        return make_uuids({"1": 1, "4": 4, "6": 6, "7": 7}.get(name, 0), count)
