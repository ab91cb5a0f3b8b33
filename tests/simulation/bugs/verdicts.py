"""Bugs in the verdict, in its evidence, and in the repair of tags."""

from dataclasses import replace

from segment_service.safety import rules
from segment_service.safety.guard import Guard
from segment_service.safety.marks import NO_MARK, Marks
from segment_service.safety.rules import Heard, Loss, Term
from segment_service.safety.term_record import TermRecord

from .planting import bug, plans

_SMALL_GAP = plans("rewind", where=lambda plan: plan.segment["rewind_gap"] == 0, step=40)
_ALONE = plans("comeback", nodes=1)
_TOGETHER = plans("comeback", durable=True, where=lambda plan: plan.nodes > 1)


@bug(rules, "repair_tag", "duplicate order", _SMALL_GAP)
def no_fence(real, row, *rest):
    return real(row, *rest)._replace(fence_ms=row.fence_ms)


@bug(Marks, "tag", "duplicate order", _SMALL_GAP)
def no_marks(real, marks, tag):
    return NO_MARK


@bug(rules, "_gap", "duplicate order verdict", _ALONE)
def no_gap(real, *arguments):
    return 0


@bug(rules, "verdict", "verdict duplicate", _ALONE)
def guesses_instead_of_halting(real, evidence):
    return Loss.BOUNDED if (loss := real(evidence)) is Loss.UNKNOWN else loss


@bug(rules, "verdict", "alarm verdict", plans("buffer", "restart"))
def restart_counts_as_a_rewind(real, evidence):
    return Loss.BOUNDED if (loss := real(evidence)) is Loss.NONE else loss


@bug(rules, "verdict", "verdict duplicate", _ALONE)
def a_stranger_speaks_for_a_stopped_store(real, evidence):
    return real(replace(evidence, word=replace(evidence.word, used_before=True)))


@bug(rules, "verdict", "verdict duplicate", _TOGETHER)
def the_unheard_are_left_out(real, evidence):
    return real(replace(evidence, listed=evidence.listed - {Heard.NOT}))


@bug(rules, "verdict", "verdict duplicate", _ALONE)
def every_store_counts_as_durable(real, evidence):
    return real(replace(evidence, durable=True))


@bug(rules, "word_of", "verdict duplicate", _ALONE)
def old_marks_count_as_memory(real, *arguments):
    word = real(*arguments)
    return replace(word, remembers=word.used_before)


@bug(Guard, "leave", "verdict", _TOGETHER)
async def a_clean_stop_is_not_noted(real, guard):
    guard.process = ""


@bug(Guard, "_inquiry", "verdict duplicate", _ALONE)
def restart_clears_a_halt(real, guard, record, read):
    inquiry = real(guard, record, read)
    if record.inquiry and record.inquiry.halted and inquiry.name != record.inquiry.name:
        return replace(inquiry, word=replace(inquiry.word, remembers=True))
    return inquiry


@bug(Term, "loss_of", "duplicate order", plans("rewind", "failover"))
def only_marks_show_a_loss(real, term, repaired_for):
    return Loss.NONE


@bug(TermRecord, "decided", "duplicate order verdict", _ALONE)
def repairs_count_as_made(real, *arguments):
    record = real(*arguments)
    return replace(record, term=replace(record.term, repaired=True))
