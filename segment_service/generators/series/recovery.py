"""`recover`, for series."""

from collections.abc import Sequence

from segment_service.errors import UnavailableError
from segment_service.generators.contract import Context
from segment_service.records.update import update_record
from segment_service.stores.base import RACES
from segment_service.stores.series.base import Edit

from . import rewinds
from .keeper import LOST_KEY, Keeper


async def recover(keepers: Sequence[Keeper], context: Context, skip: int | None) -> list[str]:
    cluster = context.cluster
    if not keepers:
        return []
    await cluster.witnesses.connect()
    done = [text for keeper in keepers if (text := await _resume(keeper, skip))]
    store = cluster.roster.need_home().store
    if LOST_KEY in (await store.records(LOST_KEY)).items:
        await update_record(store, LOST_KEY, lambda _: {"lost": False})
    return done


async def _resume(keeper: Keeper, skip: int | None) -> str | None:
    async with keeper.lock:
        for _ in range(RACES):
            known, view = await keeper.read(operator=True)
            if not known.state.halted:
                return None
            if not (repair := rewinds.resume(keeper.rules, known.state, skip, view.now_ms)):
                return (
                    f"{keeper.name} stays halted: its ledger needs `series import` first,"
                    " with the numbers and keys that your application holds"
                )
            if await keeper.edit(known, Edit(repair.weight, repair.state.text())):
                how = f"raised by {repair.weight:,}" if repair.weight else "kept as they are"
                return f"{keeper.name} resumed, with its counters {how}"
    raise UnavailableError(f"other nodes keep changing {keeper}", hint="Try again")
