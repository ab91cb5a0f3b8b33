"""TypeIDs: UUIDs of version 7, written after a prefix such as `user`."""

from segment_service.core.kinds import TYPEID
from segment_service.core.typeid import typeids

from .contract import StatelessGenerator
from .uuid import make_uuids


class TypeIds(StatelessGenerator):
    kind = TYPEID

    @staticmethod
    def take_in_thread(name: str, count: int) -> list[str]:
        return typeids(name, [int(text.replace("-", ""), 16) for text in make_uuids(7, count)])
