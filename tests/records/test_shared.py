"""Tokens and pins in every master and in the witnesses."""

from asyncio import sleep

import pytest

from segment_service.admin.home import move_home
from segment_service.cluster.shared import SharedRecords
from segment_service.errors import AuthError, ConfigError, UnavailableError
from segment_service.records.pins import pin
from segment_service.records.stored import encode
from segment_service.records.tokens import create_token, list_tokens, revoke_token
from tests.records.site import at_a_site

PIN = "pin/code/links/"


async def records_at(site):
    return SharedRecords(await site.operator())


@at_a_site
async def test_a_server_that_starts_with_the_home_down_checks_tokens_and_pins(site):
    await site.set_up(masters=2)
    records = await records_at(site)
    secret, _ = await create_token(records)
    await pin(records, "code", "links", {"length": 7})
    site.down.add(site.masters[0])
    server = await site.start(auth="token")
    await server.tokens.check(secret)
    await pin(server.records, "code", "links", {"length": 7})
    with pytest.raises(ConfigError, match="length was 7"):
        await pin(server.records, "code", "links", {"length": 8})
    with pytest.raises(UnavailableError, match="down"):
        await pin(server.records, "code", "new", {"length": 8})


@at_a_site
async def test_tokens_that_only_the_home_has_are_unknown_until_they_are_copied(site):
    await site.set_up(masters=2)
    secret, token = await create_token((await site.operator()).home)  # in the home alone
    site.down.add(site.masters[0])
    server = await site.start(auth="token")
    with pytest.raises(UnavailableError):
        await server.tokens.check(secret)
    site.down.clear()
    await sleep(4)
    assert site.masters[1].value(token.key) == encode(token)


@pytest.mark.parametrize("absent", [0, 1], ids=["the home", "another"])
@at_a_site
async def test_a_master_that_was_down_catches_up_and_never_undoes_a_revocation(site, absent):
    await site.set_up(masters=2)
    secret, old = await create_token(await records_at(site))
    site.down.add(late := site.masters[absent])
    records = await records_at(site)
    await revoke_token(records, old.id)
    _, new = await create_token(records)
    assert records.missed == [late.address]
    site.down.clear()
    assert [each.revoked for each in await list_tokens(await records_at(site))] == [True, False]
    assert late.value(new.key) is None, "reading writes nothing"
    server = await site.start(auth="token")
    with pytest.raises(AuthError, match="revoked"):
        await server.tokens.check(secret)
    await sleep(3)
    assert (late.value(old.key)["revoked"], late.value(new.key)) == (True, encode(new))


@pytest.mark.parametrize("absent", [0, 1], ids=["the home", "another"])
@at_a_site
async def test_a_master_that_fails_during_a_revocation_is_named_and_stops_nothing(site, absent):
    await site.set_up(masters=2)
    records = await records_at(site)
    _, token = await create_token(records)
    site.down.add(site.masters[absent])  # the command still takes it to be up
    await revoke_token(records, token.id)
    assert records.missed == [site.masters[absent].address]
    assert site.masters[1 - absent].value(token.key)["revoked"]


@pytest.mark.parametrize(("masters", "witnesses"), [(2, 0), (1, 1), (1, 3)])
@at_a_site
async def test_a_restore_of_the_home_loses_no_pin_and_no_revocation(site, masters, witnesses):
    await site.set_up(masters, witnesses)
    records, home = await records_at(site), site.masters[0]
    secret, token = await create_token(records)
    backup = home.snapshot()
    await pin(records, "code", "links", {"length": 7})
    await revoke_token(records, token.id)
    await sleep(1)
    home.rewind(backup, new_identity=True)
    server = await site.start(auth="token")
    with pytest.raises(AuthError, match="revoked"):
        await server.tokens.check(secret)
    with pytest.raises(ConfigError, match="length was 7"):
        await pin(server.records, "code", "links", {"length": 8})
    await sleep(3)
    assert (home.value(PIN)["length"], home.value(token.key)["revoked"]) == (7, True)


@pytest.mark.parametrize(("masters", "witnesses"), [(2, 0), (1, 1)])
@at_a_site
async def test_the_older_pin_wins_over_one_written_to_a_restored_home(site, masters, witnesses):
    await site.set_up(masters, witnesses)
    home, backup = site.masters[0], site.masters[0].snapshot()
    await pin(await records_at(site), "code", "links", {"length": 7})
    home.rewind(backup, new_identity=True)
    home.put(PIN, {"length": 8}, None)
    await site.start()
    await sleep(3)
    assert home.value(PIN)["length"] == 7


@at_a_site
async def test_tokens_work_with_the_only_witness_down(site):
    await site.set_up(witnesses=1)
    secret, token = await create_token(await records_at(site))
    site.down.update(site.witnesses)
    server = await site.start(auth="token")
    await server.tokens.check(secret)
    records, backup = await records_at(site), site.masters[0].snapshot()
    await revoke_token(records, token.id)
    assert records.missed == ["a majority of the witnesses"]
    site.down.clear()
    await sleep(5)
    await server.close()
    site.masters[0].rewind(backup, new_identity=True)
    assert (await list_tokens(await records_at(site)))[0].revoked


@pytest.mark.parametrize("witnesses", [0, 1])
@at_a_site
async def test_a_lost_home_costs_one_wait_at_most_and_no_token(site, witnesses):
    await site.set_up(masters=2, witnesses=witnesses)
    await sleep(1000)
    secret, _ = await create_token(await records_at(site))
    running, hidden = await site.start(), await site.start()
    site.cut_off(hidden)
    site.down.add(site.masters[0])
    began, cluster = site.now(), await site.operator()
    await move_home(cluster, site.masters[1].address, 620, lambda text: None)
    assert site.now() - began < 15
    new = await site.start(auth="token")
    while new.snowflakes.problem():
        await site.snowflakes(running)
        await sleep(5)
    await site.snowflakes(new, token=secret)
    assert site.now() - began < 15 if witnesses else 620 < site.now() - began < 640


@at_a_site
async def test_a_revocation_is_written_back_after_two_restores_in_one_round(site):
    await site.set_up()
    records, home = await records_at(site), site.masters[0]
    _, token = await create_token(records)
    await site.start(auth="token")
    backup = home.snapshot()
    await revoke_token(records, token.id)
    await sleep(2)
    for _ in range(2):
        home.rewind(backup, new_identity=False)
        for _ in range(300):
            await sleep(0.01)
            if home.value(token.key)["revoked"]:
                break
        assert home.value(token.key)["revoked"]


@at_a_site
async def test_revoking_again_reaches_the_copies_that_were_missed(site):
    await site.set_up(masters=2, witnesses=1)
    _, token = await create_token(await records_at(site))
    backups = [master.snapshot() for master in site.masters]
    site.down.update([site.masters[1], *site.witnesses])
    for _ in range(2):
        await revoke_token(records := await records_at(site), token.id)
        assert records.missed == [site.masters[1].address, "a majority of the witnesses"]
    site.down.clear()
    await revoke_token(await records_at(site), token.id)
    assert site.masters[1].value(token.key)["revoked"]
    for master, backup in zip(site.masters, backups, strict=True):
        master.rewind(backup, new_identity=True)
    assert (await list_tokens(await records_at(site)))[0].revoked
