"""This code beside an earlier release, with a token."""

from benchmarks.bench import Bench, ratios
from benchmarks.loads import issuing
from benchmarks.resp import counted
from tests.resp.wire import resp_port
from tests.support.product import LAUNCHER, Server, run_cli


def against_release(bench: Bench) -> None:
    if not bench.release:
        print("\nThis part needs --release.")
        return
    bench.rounds *= 5  # the two are close, so noise matters more
    loads = {}
    for version, launcher in (("now", LAUNCHER), ("before", [bench.release])):
        own = {"stores": [bench.postgres.database()], "launcher": launcher}
        run_cli("migrate", **own)
        run_cli("tag", "create", "demo", "--step", 10_000_000, **own)
        secret = run_cli("token", "create", "--tag", "demo", **own).stdout.strip()
        config = 'auth = "token"\nresp_port = 0'
        server = bench.contestant(Server(*own["stores"], config=config, launcher=launcher))
        url = f"redis://:{secret}@127.0.0.1:{resp_port(server)}"
        loads[version] = {
            "/segment": issuing(
                server, "/segment/demo", headers=[f"Authorization: Bearer {secret}"]
            ),
            "INCR": counted(server, url, 1),
            "INCR pipelined by 16": counted(server, url, 16),
        }
    for what in loads["now"]:
        now, before = bench.race({f"{what}, {each}": loads[each][what] for each in loads}).values()
        bench.at_least(f"{what} with a token, over the release's rate", ratios(now, before), 0.97)
        bench.at_least(f"{what}, the release's CPU over ours", ratios(before, now, "cpu_us"), 0.97)


PARTS = {"release": against_release}
