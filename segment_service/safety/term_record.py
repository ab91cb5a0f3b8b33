"""The record in which a master keeps its term, and the inquiry that decides on the next one."""

import uuid
from dataclasses import dataclass, field, replace

from segment_service.stores.instance import Instance

from .rules import Loss, Term, Word

TERM_KEY = "local/term"


def new_name() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True)
class Inquiry:
    """What the nodes have found since the store came back."""

    name: str  # which the next term takes
    instance: Instance  # as it came back
    since_ms: int
    word: Word = field(default_factory=Word)
    latest_ms: int = 0  # of the terms and the writes to the list that the heard nodes saw
    halted: bool = False


@dataclass(frozen=True)
class TermRecord:
    term: Term
    instance: Instance  # the one on which the term holds
    written_ms: int = 0  # rises with every write to the list of nodes; 0 until the first
    inquiry: Inquiry | None = None
    contested_ms: int = 0  # when a node last found that others write through another server

    @property
    def last_instance(self) -> Instance:
        return self.inquiry.instance if self.inquiry else self.instance

    def term_on(self, instance: Instance) -> Term | None:
        """The term in force on this instance. None while it waits for a verdict."""
        if (inquiry := self.inquiry) is None:
            return self.term if self.instance.matches(instance) else None
        if inquiry.halted and inquiry.instance.matches(instance):
            return Term(inquiry.name, inquiry.since_ms, Loss.UNKNOWN, repaired=False)
        return None

    def new_inquiry(self, instance: Instance, now_ms: int, *, misses: bool = False) -> Inquiry:
        """An earlier one may be from a backup, so of all that it heard only the bad news holds."""
        if (old := self.inquiry) is None:
            return Inquiry(new_name(), instance, now_ms, Word(misses))
        word = Word(misses or old.word.misses)
        return Inquiry(new_name(), instance, now_ms, word, old.latest_ms, old.halted)

    def decided(self, inquiry: Inquiry, loss: Loss, now_ms: int, skip: int = 0) -> "TermRecord":
        if loss is Loss.UNKNOWN:  # the inquiry stays open, for a node that remembers
            return replace(self, inquiry=replace(inquiry, halted=True))
        if inquiry.halted:  # the rows must be woken, and the leases of that time may be lost too
            loss = max(loss, Loss.STATED)
        ms = max(now_ms, 1 + max(inquiry.latest_ms, self.written_ms, self.term.began_ms))
        term = self.term.followed_by(inquiry.name, ms, loss, skip) if loss else self.term
        used = self.written_ms or inquiry.latest_ms
        return TermRecord(term, inquiry.instance, ms if used else 0)
