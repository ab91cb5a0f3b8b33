"""Prefixes, codes of existing IDs, the alphabet with no vowels, TypeIDs, and FF1 in batches."""

import asyncio
import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from ffx import FF1
from hypothesis import given
from hypothesis import strategies as st

from segment_service import AsyncClient, BadInputError, Client, Codec, decode
from segment_service.core.alphabet import ALPHABETS
from segment_service.core.typeid import typeids
from tests.http.stocked import bearing, new_token, stock

KEY = "6f1d0c5a9be34277a80c41d2e95b7f13"
CONFIG = f"""
[code.users]
tag = "user"
prefix = "usr_"
alphabet = "no-vowels"
key = "{KEY}"
"""


@given(
    st.sampled_from(list(ALPHABETS)), st.integers(4, 32), st.sampled_from([16, 24, 32]), st.data()
)
def test_a_batch_gives_the_codes_that_the_library_gives(name, length, key_bytes, data):
    alphabet, key = ALPHABETS[name], data.draw(st.binary(min_size=key_bytes, max_size=key_bytes))
    ids = data.draw(st.lists(st.integers(0, alphabet.radix**length - 1), min_size=1, max_size=5))
    library = FF1(key, alphabet=alphabet.digits, allow_small_domain=True)
    expected = [library.encrypt(alphabet.encode(id, length)) for id in ids]
    assert Codec(key=key.hex(), length=length, alphabet=name).for_new(ids) == expected


def test_a_prefix_is_required_and_follows_the_alphabets_case():
    exact = Codec(key="none", length=4, prefix="usr_")
    lenient = Codec(key="none", length=4, alphabet="base32", prefix="inv-")
    assert (exact.encode(61), lenient.encode(32)) == ("usr_000z", "inv-0010")
    assert (exact.decode(" usr_000z"), lenient.decode("INV-oo-lo")) == (61, 32)
    for wrong in ("000z", "USR_000z", "org_000z", "usr_"):
        with pytest.raises(BadInputError, match="after 'usr_'"):
            exact.decode(wrong)


@pytest.mark.parametrize("way", ["server", "embedded"])
def test_an_existing_id_has_a_code_and_that_issues_nothing(serve, sqlite_url, tmp_path, way):
    stock(sqlite_url, user={})
    (config := tmp_path / "ids.toml").write_text(f"data_dir = 'data'\n{CONFIG}")
    if way == "server":
        client = Client(serve(sqlite_url, config=config).url, timeout=60)
    else:
        client = Client(sqlite_url, config=config, timeout=60)
    with client:
        users = client.code("users")
        code = users.encode(1)
        assert re.fullmatch("usr_[256789B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xz]{7}", code)
        assert (users.decode(code), users.next()) == (1, code)
        for call, wrong in [(users.encode, 46**7), (users.encode, -1), (users.decode, "a/b{}")]:
            with pytest.raises(BadInputError):
                call(wrong)
        ids = client.typeid("api_key").take(3000)
        assert ids == sorted(set(ids))
        found = decode(ids[0])
        assert (found.prefix, found.version, uuid.UUID(found.uuid).version) == ("api_key", 7, 7)
        assert len(client.typeid("").next()) == 26
        with pytest.raises(BadInputError, match="prefix"):
            client.typeid("User").next()


@pytest.mark.parametrize("way", ["server", "embedded", "memory"])
async def test_a_page_of_ids_converts_alike_everywhere(serve, sqlite_url, tmp_path, way):
    (config := tmp_path / "ids.toml").write_text(f"data_dir = 'data'\n{CONFIG}")
    await asyncio.to_thread(stock, sqlite_url, user={})
    url, options = "memory://" if way == "memory" else sqlite_url, {"config": config}
    if way == "server":
        url, options = serve(sqlite_url, config=config).url, {}
    own, ids = Codec(key=KEY, alphabet="no-vowels", prefix="usr_"), [*range(2500), 7, 46**7 - 1]
    codes = own.encode_many(ids)
    with Client(url, timeout=60, **options) as client:
        users = client.code("users")
        assert (users.encode_many(iter(ids)), users.decode_many(codes)) == (codes, ids)
        assert users.encode_many([]) == users.decode_many([]) == []
        for converter in (users, own):
            with pytest.raises(BadInputError, match="'usr_oops' is not a code"):
                converter.decode_many([codes[0], "usr_oops"])
            with pytest.raises(BadInputError, match="a list of codes"):
                converter.decode_many(codes[0])
    async with AsyncClient(url, timeout=60, **options) as client:
        users = client.code("users")
        assert await users.decode_many(await users.encode_many(ids[:3])) == ids[:3]


def test_the_routes_for_a_page_have_limits(serve, sqlite_url):
    stock(sqlite_url, user={})
    server = serve(sqlite_url, config=CONFIG)
    codes = server.post("/code/users/encode", json={"ids": [5, "6"]}).json()["codes"]
    assert server.post("/code/users/decode", json={"codes": codes}).json() == {"ids": ["5", "6"]}
    for body in ({"ids": [1] * 1001}, {"ids": [None]}, {"ids": [1.5]}, {"ids": "1"}, {}):
        assert server.post("/code/users/encode", json=body).status == 400


def test_threads_share_a_codec():
    codec, pages = Codec(key=KEY), [range(n, n + 3000) for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(codec.encode_many, pages)) == list(map(codec.encode_many, pages))


@pytest.mark.parametrize(
    "wrong", [{"key": "abc"}, {"key": None}, {"length": 3}, {"alphabet": "hex"}, {"prefix": "a b"}]
)
def test_a_codec_names_a_wrong_setting(wrong):
    with pytest.raises(BadInputError, match=next(iter(wrong))):
        Codec(**{"key": KEY} | wrong)


def test_twins_are_named_and_a_code_needs_its_tags_token(serve, cli, sqlite_url):
    stock(sqlite_url, user={}, org={})
    config = f'auth = "token"\n{CONFIG}{CONFIG.replace("user", "org")}'
    server, warning = serve(sqlite_url, config=config), "[code.users] and [code.orgs] make the same"
    assert warning in server.log
    assert warning in cli("doctor", stores=[sqlite_url], config=config).stdout
    headers = bearing(new_token(sqlite_url, tags=["user"]))
    paths = ("users/of/5", "orgs/of/5", "users/of/x")
    assert [server.get(f"/code/{path}", headers=headers).status for path in paths] == [
        200,
        403,
        400,
    ]


@given(st.from_regex(r"[a-z]([a-z_]{0,61}[a-z])?", fullmatch=True), st.integers(0, 2**128 - 1))
def test_any_typeid_is_read_back(prefix, number):
    found = decode(typeids(prefix, [number])[0])
    assert (found.kind, found.prefix, found.uuid) == ("typeid", prefix, str(uuid.UUID(int=number)))


@pytest.mark.parametrize("number", [0, 1, 32, 2**127, 2**128 - 1, 0xFFFFFFFFFFFF7FFF8 << 60])
def test_a_typeid_with_no_prefix_is_read_with_its_layout(number, cli):
    [text] = typeids("", [number])
    found = cli("decode", text, "--layout", "typeid", "--json").json()
    assert found == decode(text, "typeid").as_dict()
    assert (found["kind"], found["uuid"]) == ("typeid", str(uuid.UUID(int=number)))
    with pytest.raises(BadInputError, match="not a TypeID"):
        decode(text + "0", "typeid")


def test_a_typeid_has_the_time_of_its_uuid():
    found = decode("user_01h455vb4pex5vsknk084sn02q")
    assert (found.uuid, found.unix_ms) == ("01890a5d-ac96-774b-bcce-b302099a8057", 0x01890A5DAC96)


@pytest.mark.parametrize(
    "start",
    ["_0", "_a_0", "a__0", "A_0", "a1_0", "a" * 64 + "_0", "a_8", "a_i", "a_00", "a_", "é_0"],
)
def test_what_is_no_typeid_is_refused(start):
    with pytest.raises(BadInputError):
        decode(start + "1h455vb4pex5vsknk084sn02q")


@pytest.mark.parametrize(
    ("key", "cause"),
    [("", "has no key"), ('key = "2B7E151628AED2A6ABF7158809CF4F3C"', "published")],
)
def test_a_new_code_that_anyone_could_guess_is_refused_and_not_pinned(cli, key, cause):
    section = '[code.links]\ntag = "demo"\n'
    refused = cli("serve", "--port", 0, config=section + key, check=False)
    assert (refused.returncode, cause in refused.stderr) == (2, True)
    assert "openssl rand" in refused.stderr
    report = cli("doctor", config=section + key, check=False)
    assert (report.returncode, cause in report.stdout) == (1, True)
    assert cli("next", "code/links", config=section + 'key = "none"').stdout == "0000001\n"
