"""Everything in one run, and the facts about it that only an onlooker has."""

from collections import Counter
from random import Random

from segment_service.cluster.membership import MEMBERSHIP_KEY, MembershipRecord, newest
from segment_service.core.segment import MAX_ID
from segment_service.errors import ExhaustedError, UnknownTagError
from segment_service.records.pins import pin_key
from segment_service.records.stored import decode
from segment_service.safety.witness import SEAL_KEY
from segment_service.settings.model import SegmentSettings
from tests.simulation.books import Books
from tests.simulation.client import Client
from tests.simulation.commands import HAND_TAG
from tests.simulation.excuses import lowest_hole
from tests.simulation.ledger import Ledger
from tests.simulation.loop import Process, Scheduler
from tests.simulation.network import Host
from tests.simulation.node import CODE, Node
from tests.simulation.plan import plan_for


class World:
    def __init__(self, seed, trace=None):
        self.plan = plan = plan_for(seed)
        self.random = Random(seed)
        self.scheduler = Scheduler()
        self.tally = Counter()
        self.ledger = Ledger(self.scheduler, self.tally)
        self.books = Books(self)
        self.deafness = plan.deafness
        self.outside = Process(self.scheduler, "outside")  # the stores, and the faults
        self.settings = SegmentSettings(**plan.segment)
        self.hosts = [Host(self, f"db{n}") for n in range(plan.masters + ("join" in plan.faults))]
        spares = plan.witnesses + ("swap" in plan.faults)
        self.witness_hosts = [Host(self, f"witness{n}") for n in range(spares)]
        # These two are what a process that starts now is given.
        self.listed = self.hosts[: plan.masters]
        self.witnesses = [] if plan.enlisting else self.witness_hosts[: plan.witnesses]
        self.witnessed = False  # the witnesses have been required
        self.exact = False  # and none of them has given cause for doubt
        self.news_until = 0.0  # until then, a server may not have heard of `witness require`
        self.needs_migrate = False  # one of them has lost its seal, or a change of it
        self.swapped = None  # the witness that is to be replaced
        self.leaving = None  # the same, once commands no longer list it
        self.lost = None  # a master that is gone for good
        self.lost_rows = []  # masters that a rewind took a row from
        self.nodes = [Node(self, number) for number in range(plan.nodes)]
        self.clients = [Client(self, f"client{number}") for number in range(plan.clients)]
        self.commands = []
        self.abandoned = []  # states of the master that a failover left behind
        self.stray = None
        self.revoked = set()  # tokens, by commands that reached the witnesses
        self.ceilings = dict.fromkeys(plan.tags, plan.ceiling) | {HAND_TAG: MAX_ID}
        self.highest = {}  # tag -> the highest counter that any master ever had
        self.advances = []  # (tag, to, the count of rewinds when the command began)
        self.restriped = set()
        self.rewinds = self.restarts = 0
        self.frozen = set()  # the servers that have been frozen for a round of the watch
        self.calm_until = 0.0  # no new fault before this
        self.faults_end = 0.0
        self.endanger = lambda command: None  # `Faults` sets it
        self.chores = []  # the operator's tasks that take several commands
        self.idle = False  # no requests arrive
        self.setting_up = True
        self.healthy = True  # no fault so far
        self.tracing = trace is not None
        self._trace = trace

    def show(self, text):
        if self._trace:
            self._trace(f"{self.scheduler.now:9.4f}  {text}")

    def later(self, seconds, function, *arguments):
        self.outside.deliver(seconds, function, *arguments)

    @property
    def servers(self):
        return [node.server for node in self.nodes]

    def refused(self, who, error):
        self.show(f"{who} refuses: {error}")
        expected = self.plan.snowflake or isinstance(error, ExhaustedError | UnknownTagError)
        if self.healthy and not expected:
            self.scheduler.fail("progress", f"{who} refused with no fault to blame: {error}")

    @property
    def may_alarm(self):
        """A store that merely restarts is no cause while the first servers all still run."""
        # What a lost master held is left to be found, by the witnesses or by the marks.
        if self.rewinds or (self.lost and (self.witnessed or self.restarts)):
            return True
        if not self.plan.durable or (self.witnessed and not self.exact):
            return bool(self.restarts)
        changed = any(node.starts > 1 or not node.server.alive for node in self.nodes)
        # One frozen server may have missed writes, while another is too late to vouch for them.
        return bool(self.restarts) and (changed or len(self.frozen) > 1)

    def order_scope(self, process, kind, name):
        """Among which IDs these must increase; None if no order is promised."""
        if kind == "sequence":
            return f"sequence {name}"
        if kind == "snowflake":
            return self.plan.snowflake["rollback"] != "tag" and f"Snowflakes of {process}"
        return kind != "code" and len(self.hosts) == 1 and f"segment {name} of {process}"

    def rows(self, tag):
        members = self.cluster().members
        return {h: h.table[tag] for h in self.listed if tag in h.table and h.uuid in members}

    def known_tags(self):
        return [tag for tag in self.ceilings if tag in self.plan.tags or self.rows(tag)]

    def cluster(self):
        stored = filter(None, (host.value(MEMBERSHIP_KEY) for host in self.listed))
        records = newest(decode(MembershipRecord, each) for each in stored)
        return records[0] if records else MembershipRecord("", 0, 0, {}, [], "")

    def home(self):
        home = self.cluster().home
        return next((host for host in self.hosts if host.uuid == home), self.listed[0])

    def has_pin(self):
        return pin_key("code", CODE) in self.home().stored

    def changes_masters(self):
        busy = any(c.alive and c.name.startswith(("move", "replace")) for c in self.commands)
        return busy or self.cluster().moving

    @property
    def least_majority(self):
        return self.plan.witnesses // 2 + 1

    def known_to_witnesses(self, tag, slot):
        """Below this, every majority refuses. While the set changes, nothing is sure."""
        if self.swapped:
            return 0
        filled = (each for each in self.witnesses if SEAL_KEY in each.stored and not each.wiped)
        ends = sorted(lowest_hole(each.claimed, tag, slot) for each in filled)
        return ends[: self.least_majority][-1] if ends else 0
