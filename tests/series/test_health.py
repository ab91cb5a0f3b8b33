"""What the health checks say of series."""

from segment_service.frontends.http.dashboard.notices import summary
from segment_service.frontends.http.survey import Survey
from segment_service.node.stats import Observer
from tests.series.conftest import halt, one, series_of, take
from tests.support.waiting import eventually_async


async def test_one_halted_ledger_is_named_and_the_other_series_stay_ready(node, sqlite_url):
    service = await node(sqlite_url)
    await one(service, "order", scope="a")
    await halt(series_of(service, "invoice").keeper)
    await eventually_async(series_of(service, "invoice").halt)
    state = await Observer(service).snapshot()
    health = summary(state, 1, Survey([], [], []), [], service.cluster)
    assert [each["text"] for each in health["notices"]] == [
        "series 'invoice' is halted. Run `recover`"
    ]
    assert (health["headline"], state["problems"]["series"]) == ("Some callers are failing", None)


async def test_the_share_that_a_series_has_used_counts_other_servers_draws(node, sqlite_url):
    series = {"small": {"format": "S{n:03}"}}
    watching, drawing = [await node(sqlite_url, series=series) for _ in range(2)]
    await eventually_async(lambda: series_of(watching, "small").keeper.known)
    await take(drawing, "small", 900)
    await eventually_async(lambda: series_of(watching, "small").usage.share > 0.9)
