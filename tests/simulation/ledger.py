"""Every ID that was handed out, and the promises that each must keep."""

from itertools import pairwise
from zlib import crc32


class Ledger:
    def __init__(self, scheduler):
        self.count = 0
        self.digest = 0  # of every answer, with who gave it and when
        self._scheduler = scheduler
        self._owners = {}  # ID space -> ID -> who handed it out
        self._highest = {}

    def record(self, space, ids, who):
        owners = self._owners.setdefault(space, {})
        fresh = dict.fromkeys(ids, who)
        if len(fresh) < len(ids) or not owners.keys().isdisjoint(fresh):
            twice = next(each for each in ids if each in owners or ids.count(each) > 1)
            first = owners.get(twice, who)
            self._scheduler.fail("duplicate", f"{twice} of {space} from {first}, then from {who}")
        owners.update(fresh)
        self.count += len(ids)
        self.digest = crc32(f"{self._scheduler.now}{who}{len(ids)}{sum(ids)}".encode(), self.digest)

    def claim(self, space, slots, who):
        """Each slot may be used many times, but by one process only."""
        owners = self._owners.setdefault(space, {})
        for slot in slots:
            if (first := owners.setdefault(slot, who)) != who:
                self._scheduler.fail("duplicate", f"{space} {slot} by {first}, then by {who}")

    def need_issued(self, space, ids, who):
        owners = self._owners.get(space, {})
        if strays := [each for each in ids if each not in owners]:
            self._scheduler.fail("bounds", f"{who} gave {strays[0]} of {space}, but no server did")

    def ordered(self, scope):
        """Call as a request begins. The result checks its IDs against all returned by then."""
        before = self._highest.get(scope, -1)

        def check(ids):
            for earlier, later in pairwise([before, *ids]):
                if later <= earlier:
                    self._scheduler.fail("order", f"{later} after {earlier} in {scope}")
            self._highest[scope] = max(ids[-1], self._highest.get(scope, -1))

        return check
