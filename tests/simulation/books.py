"""Series: what the application was given, and what the operator does with them."""

from contextlib import suppress
from itertools import count

from segment_service.admin.series.changing import advance_series, change_series
from segment_service.admin.series.importing import import_lines
from segment_service.core.kinds import Key
from segment_service.errors import (
    BadInputError,
    ExistsError,
    SegmentServiceError,
    VoidError,
)
from segment_service.generators.series.creating import create_series
from segment_service.records.series import SeriesState
from segment_service.safety.ledgers import is_blank
from segment_service.settings.series import SeriesSettings
from tests.simulation.excuses import SERIES
from tests.support.series_files import staged

PLAIN, LEDGER = "order", "invoice"
SETTINGS = {
    PLAIN: {"format": "{scope}-{YY}{MM}{DD}-{n:04}", "reset": "day"},
    LEDGER: {"format": "{scope}/{n}", "ledger": True},
}


def state_of(stored):
    return SeriesState.parse(stored.head.state) if stored and stored.head else SeriesState()


def total_in(series, name):
    return series[name].head.total if name in series else 0


class Books:
    def __init__(self, world):
        self.orders = set()
        self.invoices = {}  # (scope, key) -> its latest number
        self.owners = {}  # number -> key
        self.unanswered = {}  # the scopes and keys that callers will try again
        self.voiding = set()  # the numbers that a caller has asked to void
        self.voided = set()  # and those for which that was confirmed
        self.blanks = set()  # the numbers that a master has called never issued
        self.floors = dict.fromkeys("ab", 0)  # by scope: what `series advance` confirmed
        self.advanced = False
        self.drawn = dict.fromkeys(SETTINGS, 0)  # the highest total that a draw ever left
        self.skipped = False  # after `recover --skip`, a lost key may get a second number
        self.accepted_loss = 0  # by the latest `recover`
        self.least_skip = 0  # what running servers knew the last rewind to take of the orders
        self.keys = map(str, count())
        self._world = world

    def any_request(self):
        """A series' name, a count and the options."""
        random = self._world.random
        scope = random.choice("aab")
        if random.random() < 0.5:
            date = random.choice(("", "", "", "2027-01-14", "2027-01-16"))
            return PLAIN, random.choice((1, 2, 12)), {"scope": scope, "date": date}
        if old := random.choice(([*self.unanswered], [*self.invoices], [], []))[-5:]:
            scope, key = random.choice(old)
            return LEDGER, 1, {"scope": scope, "key": key}
        return LEDGER, 1, {"scope": scope, "key": next(self.keys)}

    async def draw(self, server, name, count, options):
        world, asked = self._world, (options["scope"], options.get("key"))
        # What was so when the request began.
        is_void, floor = self.invoices.get(asked) in self.voided, self.floors[asked[0]]
        if name == LEDGER and (asked in self.invoices or asked in self.unanswered):
            floor = 0
        elif name == LEDGER:
            self.unanswered[asked] = None
        try:
            issue = server.service.issue
            numbers = await issue(Key("series", name), count, token=server.token, options=options)
        except VoidError as error:
            if self.invoices.get(asked) not in self.voiding:
                self._repeated(f"the key {asked[1]} is called void, and nobody asked for that")
            return error
        except SegmentServiceError as error:
            if server.serving:
                world.refused(server.name, error)
            return error
        world.show(f"{server.name} issues {numbers[0]} to {numbers[-1]} for {asked}")
        world.ledger.count += len(numbers)
        if name == PLAIN:
            # By their counts, since a wider padding would hide a repeat.
            counts = {(number[:8], int(number[9:])) for number in numbers}
            if twice := self.orders & counts:
                self._repeated(f"{min(twice)} was issued twice")
            self.orders |= counts
            return numbers
        if is_void or numbers[0] in self.blanks:
            self._unless_restored_by_hand(f"{numbers[0]} is void, and was issued")
        if int(numbers[0][2:]) < floor:
            self._unless_restored_by_hand(f"{numbers[0]} was skipped, and is issued")
        if world.random.random() >= world.deafness:  # else the reply is lost
            self._book(asked, numbers[0])
        return numbers

    async def void(self, server, number):
        self.voiding.add(number)
        with suppress(SegmentServiceError):
            await (await server.service.series.named(LEDGER)).void("", number, "A typo")
            self.voided.add(number)

    def note_blanks(self, entries):
        for number in (f"{each.scope}/{each.n}" for each in entries if is_blank(each)):
            self.blanks.add(number)
            if number in self.owners:
                self._unless_restored_by_hand(f"{number} was issued, and becomes void")

    def _book(self, asked, number):
        self.unanswered.pop(asked, None)
        key, known = asked[1], self.invoices.get(asked)
        if self.owners.setdefault(number, key) != key:
            self._repeated(f"{number} went to a second key, {key}")
        if known not in (None, number) and not self.skipped:
            self._repeated(f"the key {key} got {known}, and then {number}")
        self.invoices[asked] = number

    def _repeated(self, detail):
        self._world.ledger.fail_unless_excused("duplicate", detail, SERIES)

    def _unless_restored_by_hand(self, detail):
        """The operator's file has only numbers and keys."""
        if not self._world.tally["series halts"]:
            self._repeated(detail)

    def check_no_gap(self):
        for scope in "ab" * (not self.advanced):
            numbers = [int(n[2:]) for (each, _), n in self.invoices.items() if each == scope]
            if sorted(numbers) != list(range(1, len(numbers) + 1)):
                self._world.scheduler.fail("alarm", f"the invoices of {scope} have a gap")

    def lacking(self, stored):
        """What is wrong with the master's ledger, if it should hold every number."""
        entries = {f"{each.scope}/{each.n}": each for each in stored.entries.values()}
        for number, key in self.owners.items():
            entry = entries.get(number)
            if not entry or entry.key != key or (number in self.voided and not entry.void):
                return f"{number} of the key {key} is stored as {entry}"
        for (_, scope), used in stored.used.items() if not self.advanced else ():
            if gaps := [n for n in range(1, used + 1) if f"{scope}/{n}" not in entries]:
                return f"{scope}/{gaps[0]} is neither issued nor void"
        return None

    def as_csv(self):
        """A file may give a key only one number."""
        latest = {number: key for (_, key), number in self.invoices.items()}
        lines = (f"{number},{latest.get(number, number)}\n" for number in self.owners)
        return "".join(("number,key\n", *lines))


async def _as_a_node(service):
    await service.cluster.witnesses.connect()
    await service.cluster.connect_any()
    await service.watch.start()
    await service.watch.wait_for_verdicts()


async def create(command, lost=False):
    """`series create`. The operator adds --lost where the series may have been used."""
    async with command.service() as service:
        await service.cluster.witnesses.connect()
        await service.cluster.connect(may_judge=True)
        for name, settings in SETTINGS.items():
            with suppress(ExistsError):
                await create_series(
                    service.series.context, name, SeriesSettings(**settings), lost=lost
                )


async def advance(command, scope, by):
    """`series advance`."""
    books = command.world.books
    books.advanced = True
    to = by + max([0, *(int(number[2:]) for number in books.owners)])
    async with command.service() as service:
        await _as_a_node(service)
        await advance_series((await service.series.named(LEDGER)).keeper, to, scope, "")
        books.floors[scope] = max(to, books.floors[scope])


async def widen(command):
    """`series set`."""
    async with command.service() as service:
        await _as_a_node(service)
        await change_series(
            service.series.context, PLAIN, {"format": "{scope}-{YY}{MM}{DD}-{n:05}"}
        )


async def import_books(command):
    """`series import`, as the runbook says."""
    async with command.service() as service:
        await _as_a_node(service)
        keeper = (await service.series.named(LEDGER)).keeper
        halted = bool(service.cluster.roster.need_home().guard.halted)
        with staged(command.world.books.as_csv(), await keeper.load()) as lines:
            try:
                await import_lines(keeper, lines, halted)
            except BadInputError as error:
                if "--replace" not in error.hint:
                    raise
                await import_lines(keeper, lines, halted, replace=True)
