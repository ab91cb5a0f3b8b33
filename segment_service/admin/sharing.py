"""The record that says whether Leaf or TinyID nodes may still issue from a store."""

from typing import Any

from segment_service.cluster.cluster import Cluster
from segment_service.cluster.master import Master
from segment_service.cluster.membership import LOCAL_PREFIX
from segment_service.errors import ConfigError, StoreSetupError
from segment_service.records.stored import update_record
from segment_service.stores.base import Store

SHARED_KEY = LOCAL_PREFIX + "shared"  # {"peer": "leaf"}; the peer is null once they are gone


async def sharing_peer(store: Store) -> str | None:
    record = (await store.records(SHARED_KEY)).items.get(SHARED_KEY)
    return record.value.get("peer") if record else None


def still_shared(store: Store, peer: str) -> ConfigError:
    return ConfigError(
        f"{peer} nodes may still use {store.address}, and they would ignore new stripes",
        hint=f"Stop them for good, then run `migrate --adopt {peer} --finish`",
    )


async def is_migrated(store: Store) -> bool:
    await store.check_schema(or_older=True)  # so that any other fault is raised
    try:
        await store.check_schema()
    except StoreSetupError:
        return False
    return True


async def read_sharing(store: Store) -> dict[str, Any]:
    """Besides `peer`, it has under each peer's name whether its adoption has run to the end."""
    if not await is_migrated(store):
        return {}
    record = (await store.records(SHARED_KEY)).items.get(SHARED_KEY)
    return record.value if record else {}


async def update_sharing(store: Store, **changes: Any) -> None:
    await update_record(store, SHARED_KEY, lambda old: (old or {}) | changes)


def refuse_other_peer(master: Master, sharing: dict[str, Any], peer: str) -> None:
    if (other := sharing.get("peer")) not in (None, peer):
        raise ConfigError(
            f"{master.address} is still shared with {other}",
            hint=f"Complete that move first, with `migrate --adopt {other} --finish`",
        )


async def to_finish(cluster: Cluster, peer: str) -> list[Master]:
    """The masters that are still shared with the peer."""
    members = (await cluster.connect_all()).members
    done = {(await read_sharing(master.store)).get(peer) for master in members}
    if True not in done or False in done:
        raise ConfigError(
            f"the adoption from {peer} has not run to its end on these stores",
            hint=f"Run `migrate --adopt {peer}` first, without --finish",
        )
    return [master for master in members if await sharing_peer(master.store) == peer]
