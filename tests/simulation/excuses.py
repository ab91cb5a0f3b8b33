"""The only repeats that a run may show: those that the documentation says can happen."""

import json
from collections import defaultdict
from math import inf

ANY_ID = (0, inf)
SERIES = "series/"  # stands for every series, where a tag is asked for


def ends_in(claimed, tag):
    """A witness's end for each stripe of a tag."""
    floors, *lines = claimed.get(f"tag/{tag}", "{}").split("\n")
    ends = {slot: end for slot, [end] in json.loads(floors).items()}
    for slot, _, stop, ordered, _ in map(str.split, lines):
        for each in (slot, "ordered") if ordered == "1" else (slot,):
            ends[each] = max(int(stop), ends.get(each, 0))
    return ends


def lowest_hole(claimed, tag, slot):
    """Where a witness begins to accept ranges of this stripe."""
    floors, *lines = claimed.get(f"tag/{tag}", "{}").split("\n")
    [low] = json.loads(floors).get(slot, [0])
    for start, stop in sorted(
        (int(w[1]), int(w[2])) for w in map(str.split, lines) if w[0] == slot
    ):
        low = max(low, stop) if start <= low else low
    return low


def _within(spans, number):
    return any(low <= number < high for low, high in spans)


class Excuses:
    """Spans of IDs by tag. The tag None stands for worker leases, tokens and pins."""

    def __init__(self):
        self.masters_forgot = defaultdict(list)
        self.witnesses_forgot = defaultdict(list)
        self.uncovered = defaultdict(list)  # with no witness

    def why(self, tag, number):
        if _within(self.uncovered[tag], number):
            return "uncovered"
        if _within(self.masters_forgot[tag], number) and _within(
            self.witnesses_forgot[tag], number
        ):
            return "forgotten by both sides"
        return None

    def master_goes_back(self, world, table, *, lasting=False):
        """With `lasting`, it also never learns of what is reserved from now on."""
        self.masters_forgot[None].append(ANY_ID)
        self.masters_forgot[SERIES].append(ANY_ID)
        for tag, highest in world.highest.items():
            low = table[tag].max_id if tag in table else 0
            self.masters_forgot[tag].append((low, inf if lasting else highest))

    def witness_went_back(self, world, witness, before):
        """One witness of three forgets nothing that every majority still holds."""
        for name, text in before.claimed.items():
            if not name.startswith("tag/") and witness.claimed.get(name) != text:
                is_series = name.startswith(("head/", "counter/"))
                self.witnesses_forgot[SERIES if is_series else None].append(ANY_ID)
        if before.series != witness.series:
            self.witnesses_forgot[SERIES].append(ANY_ID)
        if before.stored != witness.stored:
            self.witnesses_forgot[None].append(ANY_ID)
        for tag in world.highest:
            for slot, end in ends_in(before.claimed, tag).items():
                low = max(
                    lowest_hole(witness.claimed, tag, slot), world.known_to_witnesses(tag, slot)
                )
                self.witnesses_forgot[tag].append((low, end))
