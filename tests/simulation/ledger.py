"""Every ID that was handed out, and the promises that each must keep."""

from itertools import pairwise
from zlib import crc32

from tests.simulation.excuses import Excuses


class Ledger:
    """`tag` says whose excuses apply; it is None for what is not a tag's counter."""

    def __init__(self, scheduler, tally):
        self.count = 0
        self.digest = 0  # of every answer, with who gave it and when
        self.excuses = Excuses()
        self._scheduler = scheduler
        self._tally = tally
        self._owners = {}  # ID space -> ID -> who handed it out
        self._highest = {}

    def record(self, space, ids, who, tag=None):
        owners = self._owners.setdefault(space, {})
        fresh = dict.fromkeys(ids, who)
        if len(fresh) < len(ids) or not owners.keys().isdisjoint(fresh):
            for twice in (each for each in ids if each in owners or ids.count(each) > 1):
                detail = f"{twice} of {space} from {owners.get(twice, who)}, then from {who}"
                self.fail_unless_excused("duplicate", detail, tag, twice)
        owners.update(fresh)
        self.count += len(ids)
        self.digest = crc32(
            f"{self._scheduler.steps}{who}{len(ids)}{ids[:1]}".encode(), self.digest
        )

    def claim(self, space, slots, who):
        """Each slot may be used many times, but by one process only."""
        owners = self._owners.setdefault(space, {})
        for slot in slots:
            if (first := owners.setdefault(slot, who)) != who:
                self.fail_unless_excused("duplicate", f"{space} {slot} by {first}, then by {who}")

    def need_issued(self, space, ids, who):
        owners = self._owners.get(space, {})
        if strays := [each for each in ids if each not in owners]:
            self._scheduler.fail("bounds", f"{who} gave {strays[0]} of {space}, but no server did")

    def ordered(self, scope, tag=None):
        """Call as a request begins. The result checks its IDs against all returned by then."""
        before = self._highest.get(scope, -1)

        def check(ids):
            for earlier, later in pairwise([before, *ids]):
                if later <= earlier:
                    detail = f"{later} after {earlier} in {scope}"
                    self.fail_unless_excused("order", detail, tag, later)
            self._highest[scope] = max(ids[-1], self._highest.get(scope, -1))

        return check

    def fail_unless_excused(self, kind, detail, tag=None, number=0):
        if why := self.excuses.why(tag, number):
            self._tally[f"excused: {why}"] = 1
        else:
            self._scheduler.fail(kind, detail)
