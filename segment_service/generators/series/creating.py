"""Creating a series. It starts at its first number, so nothing may remember one of that name."""

from contextlib import suppress
from dataclasses import replace

from segment_service.core.series.template import looks_alike
from segment_service.errors import BadInputError, ExistsError, UnavailableError, UnknownTagError
from segment_service.generators.contract import Context
from segment_service.records.pins import pin_key
from segment_service.records.series import Definition, SeriesState, definition_in
from segment_service.safety.copies import HEAD_PREFIX, OLD_TOTAL_PREFIX
from segment_service.safety.rules import Majority
from segment_service.safety.series import store_new_head, stored_series
from segment_service.settings.generators import check_name
from segment_service.settings.series import SeriesSettings

from .sections import check_section

_LOST_HINT = (
    "Restore the store, or list its witnesses. Otherwise create it with --lost, which leaves it"
    " halted until you import its numbers and run `recover`"
)


async def create_series(
    context: Context,
    name: str,
    settings: SeriesSettings,
    *,
    allow_same_format: bool = False,
    lost: bool = False,
) -> bool:
    """True if it was filled from the witnesses. With `lost`, it is created halted."""
    cluster = context.cluster
    store = cluster.roster.need_home().store
    was_stored = (await store.series.read(check_name(name))).head is not None
    try:
        found = await cluster.series.read(name, operator=lost)
    except UnknownTagError:
        pass
    else:
        if was_stored:
            raise _exists(name)
        check_section(name, settings, found.state.defined)
        await cluster.series.fill(name)
        return True
    if not lost:
        _refuse_false_rf(settings)
    if not allow_same_format:
        await refuse_same_format(context, name, settings.format)
    key = pin_key("series", name)
    pin = definition_in(await context.records.records(key), name)
    created = pin.created if pin else settings.pin()
    if not lost and (who := await _who_knows(context, name, pin is not None)):
        raise ExistsError(f"the store has lost the series {name!r}, which {who}", hint=_LOST_HINT)
    check_section(name, settings, Definition(created))
    if not pin and not await context.records.put(key, created, None):
        raise _exists(name)
    await _store(context, name, settings, created, halted=lost)
    return False


async def create_declared(context: Context, name: str) -> None:
    """For the default store. Its marks lie beside it, so a series that it lost is repaired."""
    settings = context.settings.series[name]
    _refuse_false_rf(settings)
    await refuse_same_format(context, name, settings.format, only_used=True)
    with suppress(ExistsError):  # another process got there first
        await _store(context, name, settings, settings.pin(), halted=False)


def _refuse_false_rf(settings: SeriesSettings) -> None:
    if settings.check == "mod97" and settings.format.startswith("RF{check}"):
        raise BadInputError(
            "with mod97, these would look like creditor references, and a bank would refuse them",
            hint='Set check to "rf"',
        )


async def refuse_same_format(
    context: Context, name: str, format: str, *, only_used: bool = False
) -> None:
    store = context.cluster.roster.need_home().store
    for other in await stored_series(store):
        head = (await store.series.read(other)).head
        if other == name or not head or (only_used and not head.total):
            continue
        stored = SeriesState.parse(head.state).definition
        if stored and looks_alike(stored.created["format"], format):
            raise BadInputError(
                f"the series {other!r} has the format {stored.settings().format!r} already, so"
                f" {name!r} would give the same numbers",
                hint="`series set` changes that one. If you mean it, run `series create` with"
                " --allow-same-format",
            )


async def _who_knows(context: Context, name: str, is_pinned: bool) -> str | None:
    witnesses = context.cluster.witnesses
    if context.cluster.series.total(name).mark().total:
        return "this machine's marks remember"
    names = [OLD_TOTAL_PREFIX + name, HEAD_PREFIX + name]
    if witnesses.active and any((await witnesses.read(names)).values()):
        return "the witnesses remember"
    # Whole witnesses would hold a series that had given a number.
    if is_pinned and not (witnesses.required and await witnesses.look() is Majority.WHOLE):
        return "was created before"
    return None


async def _store(
    context: Context, name: str, settings: SeriesSettings, created: dict[str, object], halted: bool
) -> None:
    cluster = context.cluster
    guard = cluster.roster.need_home().guard
    view = await guard.store.series.read(name)
    if view.head and (old := SeriesState.parse(view.head.state)).definition:
        raise _exists(name)
    if not (guard.term and guard.covers(view.instance)):
        raise guard.why_not() or UnavailableError("the store came back meanwhile", hint="Try again")
    definition = Definition(created, limits=settings.limits(), limits_ms=view.now_ms)
    state = SeriesState(definition, guard.term.name, halted=halted)
    if view.head:  # format 2 had lost its pin, and it may have been used with any scope
        state = replace(old, definition=replace(definition, any_scope=True, quoted_keys=True))
    if not await store_new_head(guard.store, name, view, state):
        raise _exists(name)
    await cluster.series.read(name, operator=True)  # which tells the witnesses


def _exists(name: str) -> ExistsError:
    return ExistsError(f"the series {name!r} exists already", hint="`series set` changes it")
