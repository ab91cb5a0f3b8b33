import time
import uuid

import pytest

from segment_service.core.decode import bounds, decode
from segment_service.core.layout import PRESETS
from segment_service.core.times import parse_time
from segment_service.errors import BadInputError

V7 = "017f22e2-79b0-7cc3-98c4-dc0c0c07398f"
ULID = "01ARZ3NDEKTSV4RRFFQ69G5FAV"


def test_a_tweet_id():
    assert decode(1900547158165840235, "twitter").as_dict() == {
        "kind": "snowflake",
        "layout": "twitter",
        "time": "2025-03-14T13:58:47.622Z",
        "unix_ms": 1741960727622,
        "datacenter": 13,
        "worker": 6,
        "sequence": 363,
    }
    assert decode("1900547158165840235", "leaf").worker == 422


def test_a_discord_id():
    found = decode("175928847299117063", "discord")
    assert found.unix_ms == 1462015105796
    assert (found.datacenter, found.worker, found.sequence) == (1, 0, 7)


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("c232ab00-9414-11ec-b3c8-9f6bdeced846", 1),
        ("1ec9414c-232a-6b00-b3c8-9f6bdeced846", 6),
        (V7, 7),
    ],
)
def test_the_uuids_of_rfc_9562(text, version):
    found = decode(text)
    assert (found.kind, found.version, found.unix_ms) == ("uuid", version, 1645557742000)


def test_a_random_uuid_has_no_time():
    assert decode(uuid.uuid4()).as_dict() == {"kind": "uuid", "version": 4}


@pytest.mark.parametrize("text", [ULID, ULID.lower(), f" {ULID}\n"])
def test_a_ulid(text):
    assert (decode(text).kind, decode(text).unix_ms) == ("ulid", 1469922850259)


@pytest.mark.parametrize(
    "text", [V7.upper(), f"  {V7} ", f"{{{V7}}}", V7.replace("-", ""), f"urn:uuid:{V7}"]
)
def test_a_uuid_is_read_as_people_paste_it(text):
    assert decode(text) == decode(V7)


@pytest.mark.parametrize(
    "id",
    [
        *(-1, "-1", 2**63, str(2**63), "9" * 5000, True, None, 1.5),
        *("", "abc", "1_000", "1e5", "0x10", "+5", "١٢٣", "1 2"),
        *(V7[:-1], f"{{{V7}", V7.replace("-98c4", "-18c4"), V7.replace("-7cc3", "-3cc3")),
        *(str(uuid.UUID(int=0)), "ffffffff-ffff-7fff-bfff-ffffffffffff"),
        *("8" + ULID[1:], "7" + "Z" * 25, ULID[:-1] + "U", ULID[:-1] + "\N{KELVIN SIGN}"),
    ],
    ids=lambda id: ascii(id)[:40],
)
def test_what_could_not_have_been_issued_is_refused(id):
    with pytest.raises(BadInputError):
        decode(id)


def test_an_unknown_layout_suggests_the_nearest():
    with pytest.raises(BadInputError, match="did you mean twitter"):
        decode(1, "twiter")


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_decodes_alike_in_every_time_zone(name, monkeypatch):
    layout = PRESETS[name]
    id = layout.compose(layout.epoch_ms + 86_400_000)
    seen = []
    for zone in ("EAST-8", "WEST+8"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            found = decode(id, name)
            seen.append((found.time.timestamp(), parse_time(found.as_dict()["time"][:-1])))
        time.tzset()
    unix_ms = layout.epoch_ms + 86_400_000
    assert seen == [(unix_ms / 1000, unix_ms)] * 2


@pytest.mark.parametrize(("kind", "id"), [("uuid7", V7), ("ulid", ULID)])
def test_bounds_of_time_ordered_text(kind, id):
    unix_ms = decode(id).unix_ms
    span = bounds(kind, PRESETS, unix_ms, unix_ms)
    assert span["min"] < id < span["max"] < bounds(kind, PRESETS, unix_ms + 1, 10**17)["min"]
    assert decode(span["min"]).unix_ms == decode(span["max"]).unix_ms == unix_ms


@pytest.mark.parametrize(
    "text",
    [
        "2022-01-01",
        "2022-01-01t00:00:00z",
        "2022-01-01 00:00:00",
        "2022-01-01T08:00:00+08:00",
        "2022-01-01T08:00:00.000 08:00",
        " 1640995200000",
    ],
)
def test_times_are_read_in_the_usual_forms(text):
    assert parse_time(text) == 1640995200000
