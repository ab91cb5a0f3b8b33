"""Tokens: which ones exist, and which of them a server must refuse."""

import asyncio

from segment_service.cluster.shared import SharedRecords
from segment_service.core.kinds import Key
from segment_service.errors import AuthError, ForbiddenError, SegmentServiceError
from segment_service.records import tokens
from segment_service.records.access import REVOKED_FILE
from segment_service.records.stored import encode

EVERYDAY = "everyday"  # made at set-up for everything, and never revoked
GUESTS = ("guest0", "guest1", "guest2")  # for the tag "a" alone; the first two are made at set-up
NEVER_MADE = "stranger"
EVERYDAY_KEY = tokens.PREFIX + tokens.digest_of(EVERYDAY)


async def _records(command):
    cluster = command.masters()
    await asyncio.gather(cluster.connect(), cluster.witnesses.connect())
    return SharedRecords(cluster)


async def create(command, secret):
    await tokens.import_token(await _records(command), secret, ["a"])


async def create_everyday(command):
    token = tokens.Token(tokens.digest_of(EVERYDAY), "", None, False, 0)
    await (await _records(command)).put(token.key, encode(token), None)


async def revoke(command, secret):
    world, records = command.world, await _records(command)
    await tokens.revoke_token(records, secret)
    if world.witnessed and not records.missed:
        world.revoked.add(secret)


def revoked_on_disk(disk):
    saved = disk.saved.get(REVOKED_FILE, ())
    return {secret for secret in GUESTS if saved and tokens.digest_of(secret) in saved}


async def try_token(server, secret, tag):
    """Whether the server lets it in; None if it cannot say."""
    must_refuse = secret == NEVER_MADE or tag != "a" or secret in server.revoked
    try:
        ids = await server.service.issue(Key("segment", tag), token=secret)
    except (AuthError, ForbiddenError) as error:
        if "revoked" in str(error):
            server.refused.add(secret)
        return False
    except SegmentServiceError:
        return None
    server.world.ledger.record(tag, ids, server.name, tag)
    if must_refuse:
        server.scheduler.fail("access", f"{server.name} lets {secret} draw from {tag}")
    return True
