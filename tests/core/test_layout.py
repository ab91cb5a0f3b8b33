import pytest
from hypothesis import given
from hypothesis import strategies as st

from segment_service.core.layout import PRESETS, Layout, check_issuable, id_space
from segment_service.core.times import YEAR_MS, parse_time
from segment_service.errors import BadInputError, ConfigError

NOW = parse_time("2026-01-01")

layouts = st.sampled_from([p for p in PRESETS.values() if p.name != "mastodon"]) | st.builds(
    Layout,
    time_bits=st.integers(1, 36),
    tick_ms=st.sampled_from([1, 10, 1000]),
    rollback_bits=st.integers(0, 3),
    datacenter_bits=st.integers(0, 5),
    worker_bits=st.integers(0, 8),
    sequence_bits=st.integers(0, 12),
    epoch_ms=st.integers(0, NOW),
)


@given(layouts, st.data())
def test_decode_undoes_compose(layout, data):
    unix_ms = data.draw(st.integers(layout.epoch_ms, layout.end_ms - 1))
    fields = {
        part: data.draw(st.integers(0, (1 << bits) - 1))
        for part in ("rollback", "datacenter", "worker", "sequence")
        if (bits := getattr(layout, f"{part}_bits"))
    }
    decoded = layout.decode(layout.compose(unix_ms, **fields))
    assert 0 <= unix_ms - decoded.unix_ms < layout.tick_ms
    assert {part: getattr(decoded, part) for part in fields} == fields


@given(layouts, st.data())
def test_compose_undoes_decode(layout, data):
    id = data.draw(st.integers(0, (1 << layout.bits) - 1))
    fields = layout.decode(id).as_dict()
    del fields["kind"], fields["layout"], fields["time"]
    assert layout.compose(**fields) == id


@given(layouts, st.data())
def test_bounds_hold_exactly_the_ids_of_the_span(layout, data):
    instants = st.integers(layout.epoch_ms, layout.end_ms - 1)
    start, end = sorted((data.draw(instants), data.draw(instants)))
    low, high = layout.bounds(start, end)
    assert low == layout.compose(start)
    assert layout.decode(high).unix_ms == layout.decode(layout.compose(end)).unix_ms
    assert high + 1 == 1 << layout.bits or layout.decode(high + 1).unix_ms > end


def test_bounds_are_cut_to_the_life_of_the_layout():
    assert Layout().bounds(0, 10**17) == (0, 2**63 - 1)
    with pytest.raises(BadInputError, match="outside the life"):
        Layout().bounds(0, 1000)
    with pytest.raises(BadInputError, match="swap"):
        Layout().bounds(NOW, NOW - 1)


@pytest.mark.parametrize(
    "fields", [{"worker": 1024}, {"worker": -1}, {"sequence": 4096}, {"datacenter": 1}]
)
def test_a_field_never_spills_into_its_neighbour(fields):
    with pytest.raises(BadInputError, match="does not fit"):
        Layout().compose(NOW, **fields)


def test_js53_fits_a_double_on_its_last_day():
    js53 = Layout.preset("js53")
    assert js53.bounds(0, js53.end_ms)[1] == 2**53 - 1


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        (Layout(time_bits=31, epoch_ms=NOW), "24.86 days"),
        (Layout(epoch_ms=NOW + 1), "in the future"),
        (PRESETS["baidu"], "ended at 2024-11-20"),
        (PRESETS["discord"], "64 bits"),
        (PRESETS["instagram"], "64 bits"),
        (PRESETS["mastodon"], "64 bits"),
    ],
)
def test_a_layout_unfit_for_issuing_is_refused_with_its_numbers(layout, words):
    with pytest.raises(ConfigError, match=words):
        check_issuable(layout, NOW)


def test_a_layout_warns_in_its_last_ten_years():
    assert check_issuable(Layout(), NOW) is None
    assert "in 9 years" in check_issuable(Layout(), Layout().end_ms - 9 * YEAR_MS)


@pytest.mark.parametrize("widths", [{"time_bits": 43}, {"tick_ms": 0}, {"worker_bits": 1.5}])
def test_an_impossible_layout_cannot_be_made(widths):
    with pytest.raises(ConfigError):
        Layout(**widths)


def test_layouts_that_compose_the_same_ids_are_one_space():
    assert id_space(PRESETS["twitter"]) == id_space(PRESETS["leaf"]) != id_space(Layout())
