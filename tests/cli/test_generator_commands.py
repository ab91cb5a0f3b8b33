import pytest

TWEET = "1900547158165840235"


def test_decode_needs_no_store(cli, tmp_path):
    found = cli("decode", TWEET, "--layout", "twitter", "--json").json()
    assert (found["unix_ms"], found["datacenter"], found["worker"]) == (1741960727622, 13, 6)
    assert not (tmp_path / "data").exists()


def test_decode_uses_the_default_generators_layout_and_says_so(cli):
    printed = cli("decode", TWEET, config="[snowflake.default]\nlayout = 'leaf'").stdout
    fields = dict(line.split() for line in printed.splitlines())
    assert (fields["layout"], fields["worker"]) == ("leaf", "422")


def test_bounds(cli):
    span = cli("bounds", "--from", "2022-01-01", "--to", "1640995200001", "--json").json()
    assert span == {"min": "0", "max": str(2**23 - 1)}


@pytest.mark.parametrize(
    ("arguments", "config", "words"),
    [
        (["decode", "tweet"], None, "not an ID"),
        (["serve", "--port", "0"], "[snowflake.default]\nworker = 1024", "0 to 1023"),
        (["serve", "--port", "0"], "[snowflake.a]\nlayout = {time_bits = 31}", "24.86 days"),
        (["serve", "--port", "0"], "[code.a]\ntag = 'demo'\nkey = 'secret'", "hexadecimal"),
    ],
)
def test_bad_input_is_a_short_message_and_status_2(cli, arguments, config, words):
    result = cli(*arguments, config=config, check=False)
    assert (result.returncode, words in result.stderr) == (2, True)
    assert len(result.stderr.splitlines()) <= 2
    assert "secret" not in result.output


def test_a_restart_with_another_epoch_is_refused(serve, cli, tmp_path):
    serve(data_dir=tmp_path / "data").stop()
    assert [row["state"] for row in cli("workers", "--all", "--json").json()] == ["free"]
    config = "[snowflake.default]\nepoch = 2023-01-01T00:00:00Z"
    result = cli("serve", "--port", "0", config=config, check=False)
    assert (result.returncode, "1640995200000" in result.stderr) == (2, True)
