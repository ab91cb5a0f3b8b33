import tomllib

import pytest
from pydantic import ValidationError

from segment_service.core.layout import PRESETS
from segment_service.settings.generators import known_layouts
from segment_service.settings.model import Settings


def settings_of(toml):
    return Settings.model_validate(tomllib.loads(toml))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("layout = {worker_bits = 2}\nworker = 4", "worker 4 is out of range: 2 worker bits"),
        ("layout = {worker_bits = 2}\nworker = -1", "hold 0 to 3"),
        ("worker = true", '"lease", "hash" or a number'),
        ("worker = 5\nworker_range = [6, 9]", "outside worker_range"),
        ("worker_range = [9, 6]", "empty"),
        ("worker_range = [0, 1024]", "hold 0 to 1023"),
        ("datacenter = 1", "0 datacenter bits"),
        ("layout = 'twitter'\ndatacenter = 32", "hold 0 to 31"),
        ("layout = 'twiter'", "did you mean twitter"),
        ("layout = {time_bits = 50}", "72 bits"),
        ("layout = {time_bit = 40}", "time_bit"),
        ("epoch = 'soon'", "not a time"),
        ("epoch = 1640995200", "write a date"),
        ("epoch = 1960-01-01", "before 1970"),
        ("rollback = 'tag'", "rollback_bits"),
        ("registry = 'zk:2181'", "zookeeper://"),
        ("registry = 'zookeeper://zk:99999/ids'", "port"),
        ("registry = 'zookeeper://zk/snowflake/app/forever'", "breaks Leaf"),
    ],
)
def test_a_bad_generator_is_one_clear_error(lines, words):
    with pytest.raises(ValidationError, match=words) as caught:
        settings_of(f"[snowflake.default]\n{lines}")
    assert caught.value.error_count() == 1


@pytest.mark.parametrize(
    "epoch",
    [
        "2024-01-01T08:00:00+08:00",
        "2024-01-01T00:00:00",
        "2024-01-01",
        "'2024-01-01'",
        1704067200000,
    ],
)
def test_an_epoch_may_be_written_in_any_usual_way(epoch):
    generator = settings_of(f"[snowflake.default]\nepoch = {epoch}").snowflake["default"]
    assert generator.id_layout.epoch_ms == 1704067200000


@pytest.mark.parametrize("key", ["abcdef", "g" * 32, "ab " * 16])
def test_a_bad_key_is_refused_without_being_shown(key):
    with pytest.raises(ValidationError, match="hexadecimal") as caught:
        settings_of(f"[code.links]\ntag = 'links'\nkey = '{key}'")
    assert key not in str(caught.value)


def test_a_key_needs_a_million_codes():
    with pytest.raises(ValidationError, match="238,328"):
        settings_of(f"[code.links]\ntag = 'links'\nlength = 3\nkey = '{'0' * 32}'")


def test_a_name_must_fit_a_route():
    with pytest.raises(ValidationError, match="cannot be a name"):
        settings_of('[snowflake."a/b"]')


def test_generators_are_layouts_by_name():
    settings = settings_of(
        "[snowflake.leaf]\n[snowflake.uid]\nlayout = 'baidu'\nepoch = 2026-01-01"
    )
    layouts = known_layouts(settings.snowflake)
    assert layouts["leaf"] == PRESETS["leaf"]
    assert [layouts[name].name for name in ("default", "uid")] == ["standard", "uid"]


def test_settings_survive_a_round_trip():
    settings = settings_of(
        "[snowflake.a]\nlayout = {worker_bits = 4}\nepoch = 2024-01-01\nworker = 3"
    )
    assert Settings.model_validate(settings.model_dump()) == settings
