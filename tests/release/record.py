"""Writes the newest format's folder by running its release.

    python -m tests.release.record PROGRAM [CASE...]

Each case's folder gets its stores' dumps, its data directory's files, and in facts.json what the
release printed and issued. Only the host's name and the SQLite files' folder are replaced.
Run it to add a case. Never record with a later version: that would hide a break.
"""

import contextlib
import itertools
import json
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path
from subprocess import PIPE, Popen
from urllib.parse import quote

from tests.adoption.peers import make_leaf, make_tinyid
from tests.release import dumps
from tests.release.stored import (
    CASES,
    DATA_FILES,
    FORMATS,
    bearer,
    folder_of,
    settings_of,
    with_registry,
)
from tests.snowflakes.zookeeper import ZooKeeper
from tests.support.containers import shared_server
from tests.support.databases import new_database
from tests.support.product import Result, Server
from tests.support.waiting import eventually

FOLDER, SETTINGS = folder_of(FORMATS[-1]), settings_of(FORMATS[-1])
SCOPES = ("acme", "Müller 注")
EXPORTS = ("series export parcel", "series export invoice", "series export ticket")
INVOICES = ("draft-1", "draft-2", "it's 100%")

# One process of the release runs all the commands, since starting it is most of their cost.
SHELL = """
import json, sys
from click.testing import CliRunner
from segment_service.cli import cli
for line in sys.stdin:
    done = CliRunner().invoke(cli, json.loads(line), catch_exceptions=False)
    print(json.dumps([done.exit_code, done.stdout, done.stderr]), flush=True)
"""


class Recording:
    def __init__(self, program, shell, urls, scratch, new_store):
        self.new_store = new_store
        self.shell, self.config = shell, scratch / "settings.toml"
        self.urls, self.witnesses, self.settings = urls, [], SETTINGS
        self.options = {"launcher": [program], "data_dir": scratch / "data"}
        self.facts, self.files = {}, {}

    def run(self, *words):
        self.config.write_text(self.settings)
        flags = ["--config", self.config, "--data-dir", self.options["data_dir"]]
        flags += [word for url in self.urls for word in ("--store", url)]
        flags += self._witness_flags()
        print(json.dumps([*map(str, (*words, *flags))]), file=self.shell.stdin, flush=True)
        result = Result(*json.loads(self.shell.stdout.readline()))
        assert result.returncode == 0, result.output
        return result

    def server(self, settings=None):
        config = settings or self.settings
        return Server(*self.urls, config=config, args=self._witness_flags(), **self.options)

    def _witness_flags(self):
        return [word for url in self.witnesses for word in ("--witness", url)]

    def token(self, name, *flags):
        made = self.run("token", "create", "--name", name, *flags)
        self.facts.setdefault("secrets", {})[name] = made.stdout.strip()

    def draw(self, server, path):
        def ask():
            return server.get(path, headers=bearer(self.facts["secrets"]["any"]))

        reply = eventually(lambda: (got := ask()).status == 200 and got)
        self.facts.setdefault("last", {})[path.partition("?")[0]] = reply.text.split()[-1]
        return reply.text.split()

    def post(self, server, path, key=None, **options):
        headers = bearer(self.facts["secrets"]["any"]) | ({"Idempotency-Key": key} if key else {})

        def ask():
            return server.post(path, headers=headers, **options)

        return eventually(lambda: (got := ask()).status == 200 and got).text

    def series(self, server):
        """Two scopes and two periods of each. The dates are fixed, so that tests can go on."""
        for scope in map(quote, SCOPES):
            for date in ("2025-03-31", "2025-04-01"):
                for name in ("parcel", "ticket"):
                    path = f"/series/{name}?scope={scope}&date={date}"
                    drawn = self.post(server, f"{path}&count=3").split("\n")
                    self.facts.setdefault("last number", {})[path] = drawn[-1]
                for key in INVOICES:
                    self.invoice(server, scope, date, f"{key} {date}")
        self.void(server, self.facts["invoices"][1]["number"], 'Sent twice: "naïve" 注文')

    def invoice(self, server, scope, date, key):
        path = f"/series/invoice?scope={scope}&date={date}"
        drawn = {"path": path, "key": key, "number": self.post(server, path, key)}
        self.facts.setdefault("invoices", []).append(drawn)

    def void(self, server, number, reason):
        self.post(server, "/series/invoice/void", json={"number": number, "reason": reason})
        self.facts.setdefault("voids", {})[number] = reason

    def snapshot(self, *listings):
        for listing in ("tag list", "token list", "master list", "workers --all", *listings):
            self.facts[listing] = self.run(*listing.split(), "--json").json()
        self.facts["identities"] = [dumps.identity(url) for url in self.urls + self.witnesses]
        self.facts["boots"] = [dumps.boot(url) for url in self.urls + self.witnesses]
        self.facts["recorded_ms"] = time.time_ns() // 10**6
        for role, urls in (("store", self.urls), ("witness", self.witnesses)):
            for number, url in enumerate(urls, 1):
                self.files[_dump_name(f"{role}-{number}", url)] = dumps.dump(url)

    def keep_data_directory(self):
        paths = [self.options["data_dir"] / name for name in DATA_FILES]
        self.files |= {path.name: path.read_text() for path in paths if path.exists()}

    def clean_server(self):
        """It leaves the worker id of `held` to the server that crashes."""
        return self.server(self.settings.replace("[3, 3]", "[4, 4]"))

    def snowflakes(self, server):
        for path in ("/snowflake", "/snowflake/events", "/snowflake/borrowed?count=8000"):
            self.draw(server, path)
        server.stop()
        with self.server(self.settings.replace("[5, 5]", "[6, 6]")) as crashing:
            self.draw(crashing, "/snowflake/held")
            crashing.kill()


def _dump_name(stem, url):
    return f"{stem}.{'jsonl' if url.startswith('redis') else 'sql'}"


def one_store(it):
    it.run("migrate")
    about = ("--description", 'Orders: "naïve" 注文, it\'s 100%')
    stripe = ("--delta", 3, "--remainder", 2)
    it.run("tag", "create", "order", "--start", 2**60, "--step", 70, "--ceiling", 2**62, *about)
    it.run("tag", "create", "striped 注", *stripe)
    for tag in ("links", "off", "rewound", "invoice"):
        it.run("tag", "create", tag)
    it.run("tag", "set", "off", "--max-step", 4000, "--rewind-gap", 77)
    it.run("tag", "advance", "links", "--to", 5000)
    it.run("tag", "disable", "off")
    it.token("any")
    it.token("admin", "--admin")
    it.token("scoped", "--tag", "order", "--tag", "links")
    it.token("prefixed", "--tag-prefix", "inv", "--series", "invoice")
    it.token("expiring", "--expires", "2098-01-01")
    it.token("expired", "--expires", "1s")
    it.token("expiring and revoked", "--expires", "2098-01-01")
    it.run("token", "revoke", it.facts["secrets"]["expiring and revoked"])
    it.token("revoked")
    it.token("revoked after the dump")
    it.run("token", "revoke", it.facts["secrets"]["revoked"])
    with it.clean_server() as server:
        for path in ("/segment/order", "/segment/striped%20%E6%B3%A8", "/sequence/invoice"):
            it.draw(server, f"{path}?count=5")
        codes = [
            f"/code/{name}/{code}"
            for name in ("links", "coupons")
            for code in it.draw(server, f"/code/{name}?count=2")
        ]
        codes.append(f"/code/users/{it.draw(server, '/code/users/of/7')[0]}")
        it.facts["codes"] = {path: it.draw(server, path)[0] for path in codes}
        it.series(server)
        it.snowflakes(server)
    it.snapshot(*EXPORTS)
    # The data directory goes on to see what the dump lacks.
    it.run("token", "revoke", it.facts["secrets"]["revoked after the dump"])
    with it.clean_server() as server:
        it.draw(server, "/segment/rewound?count=5000")
        server.stop()
    it.keep_data_directory()


def witnessed(it):
    """With a required witness. It also keeps an older backup of the master alone."""
    it.witnesses.append(it.urls.pop())
    it.run("migrate")
    for tag in ("order", "links"):
        it.run("tag", "create", tag)
    it.token("any")
    it.token("revoked after the backup")
    with it.clean_server() as server:
        it.draw(server, "/sequence/order")
        it.series(server)
        it.files[_dump_name("backup", it.urls[0])] = dumps.dump(it.urls[0])
        it.run("token", "revoke", it.facts["secrets"]["revoked after the backup"])
        it.draw(server, "/sequence/order?count=5000")
        path = next(iter(it.facts["last number"]))
        it.facts["last number"][path] = it.post(server, path)
        it.invoice(server, "acme", "2025-04-01", "after the backup")
        it.snowflakes(server)
    it.snapshot("witness list", *EXPORTS)
    it.keep_data_directory()


def halted(it):
    """A restore that no node remembers has halted the store, and its ledger.

    A SQLite file never halts, so there the marks show the restore, and halt the ledger alone.
    """
    it.settings = SETTINGS.replace("[segment]", "[segment]\nrewind_window = 1")
    it.run("migrate")
    for tag in ("order", "links"):
        it.run("tag", "create", tag)
    it.token("any")
    with it.clean_server() as server:
        it.draw(server, "/sequence/order")
        it.series(server)
        backup = dumps.dump(it.urls[0])
        it.draw(server, "/sequence/order?count=5000")
        it.invoice(server, "acme", "2025-04-01", "after the backup")
        server.stop()
    time.sleep(2)  # until the backup is older than rewind_window
    is_file = it.urls[0].startswith("sqlite")
    if not is_file:
        shutil.rmtree(it.options["data_dir"])
    it.urls[0] = it.new_store()
    dumps.load(it.urls[0], backup)
    with it.clean_server() as server:
        last, headers = it.facts["invoices"][-1], bearer(it.facts["secrets"]["any"])
        headers["Idempotency-Key"] = "while halted"
        eventually(lambda: "halted" in server.post(last["path"], headers=headers).text)
        server.stop()
    it.snapshot("recover", *EXPORTS)
    it.keep_data_directory()


def masters(it):
    """Three masters, of which the one that was the home has been removed."""
    it.run("migrate")
    it.run("tag", "create", "order")
    it.token("any")
    listed = it.run("master", "list", "--json").json()
    other, _, home = sorted(listed, key=lambda each: each["home"])
    it.run("master", "move-home", other["uuid"])
    it.run("tag", "restripe", "order", "--remove", home["store"])
    it.urls.remove(home["store"])
    it.settings = ""
    with it.server() as server:
        it.draw(server, "/segment/order?count=5000")
        server.stop()
    it.snapshot()


def leaf(it):
    make_leaf(it.urls[0], ("order", 7001, 100))
    it.run("migrate", "--adopt", "leaf")
    it.snapshot()


def tinyid(it):
    make_tinyid(it.urls[0], ("order", 7000, 100, 1, 0), tokens=[("from-tinyid", "order")])
    it.run("migrate", "--adopt", "tinyid")
    it.snapshot()


def zookeeper(it):
    with ZooKeeper() as server:
        it.facts["registry"] = server.url("ids")
        it.settings = with_registry(SETTINGS, server.url("ids"))
        it.run("migrate")
        it.run("tag", "create", "links")
        it.token("any")
        with it.clean_server() as clean:
            it.snowflakes(clean)
        it.snapshot()
        with server.client() as client:
            it.files["nodes.json"] = json.dumps(dict(_nodes(client, "/ids")), indent=1) + "\n"
            clock = client.exists("/ids/clock")
            it.facts["registry identity"] = f"{clock.czxid}-{clock.ctime}"


def _nodes(client, path):
    data, stat = client.get(path)
    if not stat.ephemeralOwner:
        yield path, data.decode()
    for child in sorted(client.get_children(path)):
        yield from _nodes(client, f"{path}/{child}")


STORIES = {each.__name__: each for each in (masters, leaf, tinyid, zookeeper, witnessed, halted)}


def record(program, case):
    stories = {
        each.__name__: each for each in (masters, leaf, tinyid, zookeeper, witnessed, halted)
    }
    story = stories.get(case.partition("-")[0], one_store)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        numbers = itertools.count()

        def new_store():
            if CASES[case] == "sqlite":
                (folder := scratch / str(next(numbers))).mkdir()
                return f"sqlite:///{folder}/ids.db"
            return new_database(stack.enter_context(shared_server(CASES[case])))

        urls = [new_store() for _ in range({masters: 3, witnessed: 2}.get(story, 1))]
        command = [Path(program).with_name("python"), "-I", "-c", SHELL]
        shell = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, text=True))
        it = Recording(program, shell, urls, scratch, new_store)
        story(it)
    (FOLDER / case).mkdir(exist_ok=True)
    for name, text in (it.files | {"facts.json": json.dumps(it.facts, indent=1) + "\n"}).items():
        text = text.replace(str(scratch), "/var/lib/ids")
        (FOLDER / case / name).write_text(
            text.replace(f"{socket.gethostname()}:", "node:"), "utf-8"
        )


if __name__ == "__main__":
    for each in sys.argv[2:] or CASES:
        record(sys.argv[1], each)
