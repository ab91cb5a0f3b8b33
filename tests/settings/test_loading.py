import os
from pathlib import Path

import pytest

from segment_service.errors import ConfigError
from segment_service.settings import load_settings
from segment_service.stores.urls import parse_url
from tests.support.product import ROOT


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("SEGMENT_")]:
        monkeypatch.delenv(name)

    def load(text="", encoding="utf-8", env=None, **flags):
        (tmp_path / "ids.toml").write_bytes(text.encode(encoding))
        for name, value in {"SEGMENT_CONFIG": str(tmp_path / "ids.toml"), **(env or {})}.items():
            monkeypatch.setenv(name, value)
        return load_settings(**flags)

    return load


def test_flags_beat_the_environment_which_beats_the_file(load):
    settings = load(
        'port = 1\nworkers = 1\nhost = "file"\n[segment]\nwait = 1\nrunway = 1',
        env={"SEGMENT_PORT": "2", "SEGMENT_WORKERS": "2", "SEGMENT_SEGMENT__RUNWAY": "2"},
        port=0,
        workers=None,
    )
    assert (settings.port, settings.workers, settings.host) == (0, 2, "file")
    assert (settings.segment.wait, settings.segment.runway) == (1, 2)


def test_stores_are_split_on_white_space_alone(load):
    settings = load(env={"SEGMENT_STORES": "postgresql://a,b/x\n redis://c", "SEGMENT_PORT": ""})
    assert settings.stores == ("postgresql://a,b/x", "redis://c")


def test_what_kubernetes_sets_is_ignored(load):
    env = {
        "SEGMENT_SERVICE_HOST": "ids",
        "SEGMENT_SERVICE_PORT": "80",
        "SEGMENT_PORT": "tcp://ids:80",
        "SEGMENT_PORT_80_TCP_PORT": "80",
        "SEGMENT_SERVICE_PORT_HTTP": "80",
        "SEGMENT_SERVICE_SERVICE_HOST": "ids",
        "SEGMENT_SERVICE_PORT_8080_TCP_ADDR": "ids",
        "SEGMENT_WITNESS_SERVICE_PORT": "5432",
        "SEGMENT_WITNESS_PORT": "tcp://db:5432",
        "SEGMENT_DB_PORT_5432_TCP_PROTO": "tcp",
    }
    assert load(env=env).port == 8080


@pytest.mark.parametrize(
    "name",
    [
        "WRITE_KEY",
        "API_KEY",
        "API_HOST",
        "KEY",
        "DEBUG",
        "ENDPOINT",
        "SOURCE_ID",
        "CDN_URL",
        "SIZE",
        "TOKEN",
        "ENABLED",
    ],
)
def test_other_programs_variables_do_no_harm(load, name):
    assert load(env={f"SEGMENT_{name}": "https://example.com"}) == load()


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("SEGMENT_SERVICE_AUTH", "AUTH"),
        ("SEGMENT_AUTH_MODE", "AUTH"),
        ("SEGMENT_REQUIRE_AUTH", "AUTH"),
        ("SEGMENT_ATUH", "AUTH"),
        ("segment_auth", "AUTH"),
        ("SEGMENTSERVICE_AUTH", "AUTH"),
        ("SEGMENT_SERVICE_WITNESSES", "WITNESSES"),
        ("SEGMENT_WITNESS", "WITNESSES"),
        ("SEGMENT_WITNES_URLS", "WITNESSES"),
        ("SEGMENT_STORE_URL", "STORES"),
        ("SEGMENT_DATABASE_URL", "STORES"),
        ("SEGMENT_SSL_CERT_FILE", "TLS_CERT"),
        ("SEGMENT_CONFIG_FILE", "CONFIG"),
        ("SEGMENT_SERVICE_DATA_DIR", "DATA_DIR"),
        ("SEGMENT_CODE_LINKS_KEY", "CODE__NAME__KEY"),
        ("SEGMENT_CODES__LINKS__KEY", "CODE__NAME__KEY"),
    ],
)
def test_a_misspelt_variable_is_refused(load, name, meant):
    with pytest.raises(ConfigError, match=f"{name}. Did you mean SEGMENT_{meant}\\?"):
        load(env={name: "a value"})


@pytest.mark.parametrize(
    "name", ["CODE__LINKS__KEY", "AUTH", "STORES", "WITNESSES", "TLS_KEY", "DATA_DIR", "CONFIG"]
)
def test_an_empty_variable_that_bears_on_safety_is_refused(load, name):
    with pytest.raises(ConfigError, match=f"SEGMENT_{name} is empty"):
        load("[code.links]\ntag = 'links'", env={f"SEGMENT_{name}": ""})


def test_a_flag_makes_up_for_an_empty_variable(load):
    assert load(env={"SEGMENT_STORES": " "}, stores=["redis://a"]).stores == ("redis://a",)


@pytest.mark.parametrize(
    ("text", "env", "message"),
    [
        ("prot = 1", {}, "unknown setting prot. Did you mean port"),
        ("[segment]\nrunaway = 1", {}, "segment.runaway. Did you mean runway"),
        ("[segmnet]\nwait = 1", {}, "Did you mean segment"),
        ("runway = 1", {}, r"Put runway under \[segment\]"),
        ("[segment]\nport = 1", {}, "Put port at the top"),
        ("[snowflake.a]\nlayot = 1", {}, "Did you mean layout"),
        ("[snowflake.a]\nlayout = { time_bit = 41 }", {}, "Did you mean time_bits"),
        ("[segment]\nthreshold = 10", {}, "segment.threshold: .* less than or equal to 1"),
        ("[segment]\nwait = nan", {}, "segment.wait"),
        ("port = true", {}, "port"),
        ('compat = ["laef"]', {}, "'leaf' or 'tinyid'"),
        ('tls_key = "k"', {}, "set both or neither"),
        ("port = ", {}, "not valid TOML"),
        ('witnesses = ""', {}, "witnesses is empty"),
        ("", {"SEGMENT_BACKEND": "postgresql://db/ids"}, "Did you mean SEGMENT_STORES"),
        ("", {"SEGMENT_HTPP__FAST": "1"}, "unknown variable SEGMENT_HTPP__FAST"),
        ("", {"SEGMENT_STORE": "x"}, "Did you mean SEGMENT_STORES"),
        ("", {"SEGMENT_SEGMENT_RUNWAY": "1"}, "Did you mean SEGMENT_SEGMENT__RUNWAY"),
        ("", {"SEGMENT_RUNWAY": "1"}, "Did you mean SEGMENT_SEGMENT__RUNWAY"),
        ("", {"SEGMENT_PORT": "http"}, "port: .*integer"),
        ("", {"SEGMENT_CONFIG": "missing.toml"}, "cannot read missing.toml"),
    ],
)
def test_a_mistake_is_named(load, text, env, message):
    with pytest.raises(ConfigError, match=message):
        load(text, env=env)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_is_read_as_editors_save_it(load, encoding):
    assert load("# é\r\n\r\nport = 7\r\n", encoding).port == 7


def test_paths_in_the_file_start_from_its_folder(load, tmp_path):
    assert load('data_dir = "state"').data_dir == tmp_path / "state"
    assert not load().data_dir.is_relative_to(Path.cwd() / "segment-service")


@pytest.mark.parametrize(("name", "masters"), [("one-database", 1), ("several-masters", 3)])
def test_the_examples_load(load, name, masters):
    settings = load((ROOT / "config" / f"{name}.toml").read_text())
    assert len({parse_url(url).address for url in settings.stores}) == masters


def test_a_word_may_be_in_either_case():
    settings = load_settings(log_level="WARN", log_format="JSON", auth="Token")
    assert (settings.log_level, settings.log_format, settings.auth) == ("warning", "json", "token")
