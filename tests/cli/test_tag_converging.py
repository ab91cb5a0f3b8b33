"""A change that fails between two masters says so, shows as a difference, and can be repeated."""

import contextlib
import sqlite3

import pytest

from segment_service.errors import UnavailableError
from segment_service.stores.sql.store import SqlStore
from tests.support.sql import sql, sqlite_path

COMPARED = "biz_tag, max_id, step, delta, ceiling, min_id, disabled, state, description, max_step"


@pytest.fixture
def urls(new_store, command):
    urls = [new_store("sqlite"), new_store("sqlite")]
    command("migrate", stores=urls)
    command("tag", "create", "order", stores=urls)
    return urls


@pytest.fixture
def tag(command, urls):
    return lambda *arguments, **options: command("tag", *arguments, **{"stores": urls} | options)


@pytest.fixture
def failing(monkeypatch):
    """Within `with failing(n) as written`, every write after the first n fails."""

    @contextlib.contextmanager
    def after(count, lands=False):
        real, written = SqlStore.write, []

        async def write(store, changes):
            if len(written) < count:
                written.append(store.address)
                return await real(store, changes)
            if lands:
                await real(store, changes)
            raise UnavailableError(f"{store.address}: no answer within 5 s")

        with monkeypatch.context() as patch:
            patch.setattr(SqlStore, "write", write)
            yield written

    return after


def stored(url):
    return sql(url, f"SELECT {COMPARED} FROM leaf_alloc ORDER BY 1")


@pytest.mark.parametrize(
    ("arguments", "difference"),
    [
        (["create", "new", "--start", 500, "--step", 7], "The tag is missing from"),
        (["set", "order", "--step", 7], "The step is 7 in"),
        (["set", "order", "--ceiling", 5000], "The ceiling is 5000 in"),
        (["set", "order", "--description", "Orders"], "The description is 'Orders' in"),
        (["set", "order", "--max-step", 5000], "but the default in"),
        (["advance", "order", "--to", 900], "advanced to 900, but its counter is lower"),
        (["disable", "order"], "The tag is disabled in"),
        (["enable", "order"], "The tag is enabled in"),
        (["import", "new,500"], "The tag is missing from"),
        (["import", "order,900"], "advanced to 900"),
        (["restripe", "order", "--delta", 4], "A restripe is unfinished"),
        (["restripe", "--all", "--delta", 4], "A restripe is unfinished"),
    ],
)
def test_a_change_that_fails_half_way_shows_and_is_completed_by_repeating_it(
    command, tag, urls, failing, tmp_path, arguments, difference
):
    if arguments[0] == "enable":
        tag("disable", "order")
    if arguments[0] == "import":
        (tmp_path / "tags.csv").write_text(f"biz_tag,max_id\n{arguments[1]}\n")
        arguments = ["import", tmp_path / "tags.csv"]
    with failing(1) as written:
        error = tag(*arguments, status=1).stderr
    (first,), (second,) = written, set(urls) - set(written)
    if arguments[0] == "restripe":
        assert f"paused in {first}; not confirmed in {second}" in error
    else:
        assert f"saved in {first} only; {second} did not confirm it" in error
    assert "to complete it" in error

    (found,) = [each for one in tag("list", "--json").json() for each in one["differences"]]
    assert difference in found
    assert found in tag("list").stderr
    harmless = arguments[2:3] in (["--step"], ["--description"], ["--max-step"])
    report = command("doctor", stores=urls, status=0 if harmless else 1).stdout
    assert ("is paused" if arguments[0] == "restripe" else difference) in report

    tag(*arguments)
    assert stored(urls[0]) == stored(urls[1])
    assert not any(each["differences"] for each in tag("list", "--json").json())
    assert "differ" not in command("doctor", stores=urls).stdout


def test_an_error_never_claims_more_than_is_known(tag, urls, failing):
    with failing(0, lands=True):
        assert f"may or may not be saved in {urls[0]}" in tag("disable", "order", status=1).stderr
    assert [stored(url)[0][6] for url in urls] == [True, False]
    with failing(2):  # only the check of the new stripes fails
        made = tag("create", "new", "--json").json()
    assert [row["state"] for row in made["stores"]] == ["unchecked"] * 2
    sql(urls[1], "DROP TABLE segment_record")
    for arguments in (["enable", "order"], ["create", "b"], ["restripe", "order"]):
        assert "Nothing was saved" in tag(*arguments, status=1).stderr


def test_a_repeated_create_keeps_the_first_one_s_start_and_stripes(tag, urls, failing):
    with failing(1):
        tag("create", "new", "--start", 500, "--step", 7, status=1)
    assert "and with step 7" in tag("create", "new", status=1).stderr
    assert "and with delta 2" in tag("create", "new", "--step", 7, "--delta", 3, status=1).stderr
    rows = tag("create", "new", "--step", 7, "--json", stores=urls[::-1]).json()["stores"]
    assert sorted((row["max_id"], row["remainder"]) for row in rows) == [("500", 0), ("500", 1)]
    assert "exists already" in tag("create", "new", "--step", 7, status=1).stderr


def test_a_row_that_was_lost_is_never_made_again_from_the_start(tag, urls, tmp_path):
    for (trigger,) in sql(urls[1], "SELECT name FROM sqlite_master WHERE type = 'trigger'"):
        sql(urls[1], f"DROP TRIGGER {trigger}")
    sql(urls[1], "DELETE FROM leaf_alloc")
    assert "exists already" in tag("create", "order", status=1).stderr
    (tmp_path / "tags.csv").write_text("biz_tag,max_id\norder,1\n")
    tag("import", tmp_path / "tags.csv")
    assert stored(urls[1]) == []
    assert "--floor" in tag("show", "order").stderr


def test_advancing_below_the_counter_says_that_nothing_moved(tag):
    moved = tag("advance", "order", "--to", 900, "--json").json()
    assert (moved["changed"], moved["notes"]) == (["to"], [])
    assert tag("advance", "order", "--to", 5, "--json").json()["changed"] == []
    assert "did not move: it is at 900 already" in tag("advance", "order", "--to", 5).stderr
    assert "these values already" in tag("set", "order", "--step", 1000).stderr


@pytest.mark.parametrize("by_import", [False, True])
def test_a_reservation_just_before_a_lower_ceiling_refuses_it(
    command, sqlite_url, monkeypatch, tmp_path, by_import
):
    command("migrate", stores=[sqlite_url])
    command("tag", "create", "order", stores=[sqlite_url])
    real = SqlStore.write

    async def write(store, changes):
        assert (
            await store.reserve(changes[0].old, 1000, 0, (await store.records()).instance) == 1001
        )
        return await real(store, changes)

    monkeypatch.setattr(SqlStore, "write", write)
    (file := tmp_path / "tags.csv").write_text("biz_tag,max_id,ceiling\norder,1,500\n")
    arguments = ["import", file] if by_import else ["set", "order", "--ceiling", 500]
    error = command("tag", *arguments, stores=[sqlite_url], status=2).stderr
    assert "the counter, 1001, would be above the ceiling, 500" in error
    assert sql(sqlite_url, "SELECT ceiling FROM leaf_alloc") == [(2**63 - 1,)]


def test_restripe_all_adds_and_removes_a_master_and_resumes(command, tag, urls, new_store, failing):
    tag("create", "small", "--ceiling", 100)
    tag("create", "user")
    three = [*urls, new_store("sqlite")]
    command("migrate", stores=three)
    with failing(12):
        error = tag("restripe", "--all", stores=three, status=1).stderr
    assert "restriped before that: 1 of 3" in error
    assert tag("restripe", "--all", stores=three).stdout == "tags: 2 restriped, 1 unchanged\n"
    assert sql(three[2], "SELECT DISTINCT delta, remainder, state FROM leaf_alloc") == [
        (3, 2, "live")
    ]
    error = tag("restripe", "--all", "--floor", 500, stores=three, status=2).stderr
    assert "Tags refused: 1, first 'small'; restriped: 2" in error
    assert "serves no tag now" in tag("restripe", "--all", "--remove", three[2]).stderr
    assert tag("restripe", "--all", "--json").json() == {"restriped": 0, "unchanged": 3}
    for arguments in ([], ["order", "--all"]):
        assert "either" in tag("restripe", *arguments, status=2).stderr


def test_the_api_shows_and_mends_what_a_locked_master_missed(command, urls, serve):
    urls.sort(key=lambda url: sql(url, "SELECT value FROM segment_record WHERE name = 'store'"))
    secret = command("token", "create", "--admin", stores=urls).stdout.split()[0]
    admin = {"Authorization": f"Bearer {secret}"}
    server = serve(*urls, config="[segment]\nstore_timeout = 2")
    requests = {
        "new": ("POST", "/admin/tags", {"name": "new", "start": 50}),
        "order": ("PATCH", "/admin/tags/order", {"step": 7}),
    }
    for name, (method, path, body) in requests.items():
        with contextlib.closing(sqlite3.connect(sqlite_path(urls[1]))) as locker:
            locker.execute("BEGIN IMMEDIATE")  # others can read, but not write
            reply = server.request(method, path, json=body, headers=admin)
        assert reply.status == 503
        assert f"saved in {urls[0]} only" in reply.json()["detail"]
        (difference,) = server.get(f"/admin/tags/{name}").json()["differences"]
        assert urls[1] in difference
        assert server.request(method, path, json=body, headers=admin).json()["differences"] == []
    ids = server.get("/segment/new?count=3000").ids
    assert (len(set(ids)), min(ids) >= 50) == (3000, True)
