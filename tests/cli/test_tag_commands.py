import pytest

from segment_service import __version__
from segment_service.admin.recover import hold
from tests.http.stocked import with_masters
from tests.support.databases import PASSWORD
from tests.support.ports import free_port
from tests.support.redis_server import redis_command
from tests.support.sql import sql
from tests.support.urls import with_database, with_login, with_port


def test_the_version_is_printed(command):
    assert command("--version").stdout == f"segment-service {__version__}\n"


def test_a_tag_is_made_changed_and_shown_on_every_store(command, store_url):
    def tag(*arguments, status=0):
        return command("tag", *arguments, stores=[store_url], status=status)

    assert "migrated" in command("migrate", stores=[store_url]).stdout
    assert "up to date" in command("migrate", stores=[store_url]).stdout
    tag("create", "order", "--start", 2**60, "--step", 5, "--delta", 2, "--remainder", 1)
    tag("set", "order", "--step", 7, "--ceiling", 2**60 + 100, "--description", "a\x1b[2Jb")
    tag("advance", "order", "--to", 2**60 + 10)
    tag("advance", "order", "--to", 5)
    tag("disable", "order")
    (shown,) = tag("list", "--json").json()
    assert shown == tag("show", "order", "--json").json()
    (row,) = shown.pop("stores")
    assert shown == {
        "name": "order",
        "description": "a\x1b[2Jb",
        "disabled": True,
        "differences": [],
    }
    assert (row["max_id"], row["step"], row["headroom"]) == (str(2**60 + 10), 7, "45")
    assert "disabled" in tag("list").stdout
    assert "\x1b" not in tag("list").stdout
    assert "live" in tag("enable", "order").stdout
    assert "exists already" in tag("create", "order", status=1).stderr
    assert "only in case" in tag("create", "Order", status=1).stderr
    assert "space" in tag("create", "order ", status=2).stderr
    for other in ("Order", "order ", "\0"):
        assert "no tag" in tag("show", other, status=1).stderr


def test_several_masters_get_remainders_in_their_order_and_can_be_removed(command, new_store):
    urls = [new_store("sqlite") for _ in range(3)]
    command("migrate", stores=urls)

    def stripes(*arguments, stores=urls):
        rows = command("tag", *arguments, "--json", stores=stores).json()["stores"]
        return [(row["delta"], row["remainder"], row["state"]) for row in rows]

    assert stripes("create", "a") == [(3, 0, "live"), (3, 1, "live"), (3, 2, "live")]
    assert "overlap" in command("tag", "create", "b", "--delta", 2, stores=urls, status=2).stderr
    assert "--remove" in command("tag", "restripe", "a", stores=urls[1:], status=2).stderr
    stripes("restripe", "a", "--remove", urls[0])
    assert stripes("show", "a", stores=urls[1:]) == [(2, 0, "live"), (2, 1, "live")]
    assert sql(urls[0], "SELECT state FROM leaf_alloc") == [("retired",)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "a", "--step", 0], "step must be from 1"),
        (["create", "a", "--step", 2**31], "step must be from 1"),
        (["create", "a", "--step", "ten"], "not a valid integer"),
        (["create", "a", "--delta", 2, "--remainder", 2], "below delta"),
        (["create", "a", "--delta", 0], "delta must be"),
        (["create", "a", "--start", -1], "start must be"),
        (["create", "a", "--start", 10, "--ceiling", 5], "above the ceiling"),
        (["create", "a", "--ceiling", 2**63], "ceiling must be"),
        (["create", "a", "--description", "x" * 257], "256 characters"),
        (["create", ""], "1 to 128"),
        (["create", "x" * 129], "1 to 128"),
        (["create", "a/b"], "cannot hold /"),
        (["create", ".."], "cannot hold /"),
        (["create", "a\nb"], "control"),
        (["create", "a\udcff"], "control"),
        (["create", "a", "--max-step", 10], "above the tag's max_step"),
        (["set", "demo", "--max-step", 0], "max_step must be"),
        (["set", "demo", "--rewind-gap", -1], "rewind_gap must be"),
        (["set", "demo", "--rewind-gap", "none"], "nor `default`"),
        (["set", "demo"], "nothing to set"),
        (["set", "demo", "--step", 0], "step must be"),
        (["advance", "demo", "--to", 2**63], "to must be"),
        (["restripe", "demo", "--delta", 0], "delta must be"),
        (["list", "postgresql://u:hunter2@db/ids"], "extra argument"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(command, arguments, cause):
    before = command("tag", "export").stdout
    complaint = command("tag", *arguments, status=2).stderr
    assert cause in complaint
    assert "hunter2" not in complaint
    assert command("tag", "export").stdout == before


@pytest.mark.parametrize("kind", ["postgres", "mariadb", "redis"])
def test_a_wrong_store_is_named_with_its_cure_and_no_password(command, cli, new_store, kind):
    url = new_store(kind)
    mistakes = {
        url: "segment-service migrate",
        with_login(url, "ids", "hunter2"): "Check the user and the password",
        with_database(url, "99999"): "the store's URL",
    }
    for wrong, cure in mistakes.items():
        served = cli("serve", "--port", 0, stores=[wrong], check=False)
        for result in (served, command("tag", "list", stores=[wrong], status=1)):
            assert (result.returncode, len(result.output.splitlines())) == (1, 2), result.output
            assert cure in result.stderr
            assert "hunter2" not in result.output
            assert PASSWORD not in result.output
    port = free_port()
    assert str(port) in command("migrate", stores=[with_port(url, port)], status=1).stderr


def test_a_newer_schema_is_left_alone(command, store_url, store_kind):
    command("migrate", stores=[store_url])
    if store_kind == "redis":
        redis_command(store_url, "SET", "segment:schema", "9999")
    else:
        sql(store_url, "UPDATE segment_schema_version SET version_num = '9999'")
    for arguments in (["migrate"], ["tag", "create", "a"]):
        assert "Upgrade" in command(*arguments, stores=[store_url], status=1).stderr


def test_a_mistyped_path_or_a_dead_store_leaves_nothing_behind(command, tmp_path, postgres_url):
    url = f"sqlite:///{tmp_path}/odd %25 name#.db"
    command("tag", "list", stores=[url], status=1)
    command("migrate", stores=[url, with_port(postgres_url, free_port())], status=1)
    assert list(tmp_path.glob("*.db")) == []
    command("migrate", stores=[url])
    assert [path.name for path in tmp_path.glob("odd*")] == ["odd % name#.db"]


def test_the_default_store_serves_only_on_loopback(command):
    assert "needs a named store" in command("serve", "--host", "0.0.0.0", status=2).stderr


def test_a_tag_s_own_limits_are_set_shown_moved_and_unset(command, store_url, tmp_path):
    def limits(*arguments, stores=(store_url,)):
        (row,) = command("tag", *arguments, "--json", stores=stores).json()["stores"]
        return row["max_step"], row["rewind_gap"]

    command("migrate", stores=[store_url])
    assert limits("create", "a", "--max-step", 5000, "--rewind-gap", 0) == ("5000", "0")
    assert limits("set", "a", "--rewind-gap", 2**60) == ("5000", str(2**60))
    assert "MAX_STEP" in command("tag", "show", "a", stores=[store_url]).stdout
    (file := tmp_path / "tags.csv").write_text(command("tag", "export", stores=[store_url]).stdout)
    command("tag", "import", file)
    assert limits("show", "a", stores=()) == ("5000", str(2**60))
    assert limits("set", "a", "--max-step", "default") == (None, str(2**60))
    file.write_text("biz_tag,max_id,max_step,rewind_gap\na,1,,default\n")
    command("tag", "import", file)
    assert limits("show", "a", stores=()) == ("5000", None)


@pytest.mark.parametrize(("how", "skipped"), [(["--exact"], 0), (["--skip", 7], 7)])
def test_counters_can_be_mended_while_a_store_is_halted(
    command, postgres_url, tmp_path, how, skipped
):
    def run(*arguments, status=0):
        return command(*arguments, stores=[postgres_url], status=status)

    run("migrate")
    for name in "ab":
        run("tag", "create", name)
    # What a dump looks like on another server, if it was taken while a node ran.
    identity = sql(postgres_url, "SELECT segment_identity()")[0][0]
    sql(postgres_url, f"UPDATE segment_record SET value = replace(value, '{identity}', '1/1/1')")
    with_masters([postgres_url], lambda cluster: hold(cluster, None))
    (file := tmp_path / "tags.csv").write_text("biz_tag,max_id\nb,200\nc,300\n")
    run("tag", "advance", "a", "--to", 100)
    run("tag", "import", file)
    run("tag", "create", "d", "--start", 400)
    assert "recover" in run("tag", "restripe", "a", status=1).stderr
    assert "is halted" in run("recover").stdout
    run("recover", *how)
    counters = [int(tag["stores"][0]["max_id"]) for tag in run("tag", "list", "--json").json()]
    assert counters == [start + skipped for start in (100, 200, 300, 400)]
