"""Series: what the application was given, and what it does when a ledger halts."""

from itertools import count

from segment_service.admin.series.csvfile import read_lines
from segment_service.admin.series.importing import import_lines
from segment_service.core.kinds import Key
from segment_service.errors import BadInputError, SegmentServiceError
from segment_service.records.series import SeriesState
from tests.simulation.excuses import SERIES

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
        self.drawn = dict.fromkeys(SETTINGS, 0)  # the highest total that a draw ever left
        self.skipped = False  # after `recover --skip`, a lost key may get a second number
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
        if name == LEDGER and asked not in self.invoices:
            self.unanswered[asked] = None
        try:
            issue = server.service.issue
            numbers = await issue(Key("series", name), count, token=server.token, options=options)
        except SegmentServiceError as error:
            if server.serving:
                world.refused(server.name, error)
            return error
        world.show(f"{server.name} issues {numbers[0]} to {numbers[-1]} for {asked}")
        world.ledger.count += len(numbers)
        if name == PLAIN:
            if twice := self.orders.intersection(numbers):
                self._repeated(f"{min(twice)} was issued twice")
            self.orders.update(numbers)
        elif world.random.random() >= world.deafness:  # else the reply is lost
            self._book(asked, numbers[0])
        return numbers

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

    def check_no_gap(self):
        for scope in "ab":
            numbers = [int(n[2:]) for (each, _), n in self.invoices.items() if each == scope]
            if sorted(numbers) != list(range(1, len(numbers) + 1)):
                self._world.scheduler.fail("alarm", f"the invoices of {scope} have a gap")

    def as_csv(self):
        """A file may give a key only one number."""
        latest = {number: key for (_, key), number in self.invoices.items()}
        lines = (f"{number},{latest.get(number, number)}\n" for number in self.owners)
        return "".join(("number,key\n", *lines))


async def import_books(command):
    """`series import`, as the runbook says."""
    async with command.service() as service:
        await service.cluster.connect_any()
        await service.watch.start()
        await service.watch.wait_for_verdicts()
        keeper = service.generators["series"].named(LEDGER).keeper
        halted = bool(service.cluster.roster.need_home().guard.halted)
        lines, _ = read_lines(command.world.books.as_csv(), keeper.rules)
        try:
            await import_lines(keeper, lines, halted)
        except BadInputError as error:
            if "--replace" not in error.hint:
                raise
            await import_lines(keeper, lines, halted, replace=True)
