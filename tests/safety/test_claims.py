"""What a witness accepts, with no store."""

from hypothesis import given
from hypothesis import strategies as st

from segment_service.core.segment import Stripe
from segment_service.safety import claims
from segment_service.safety.claims import Span

SPANS = st.builds(
    lambda slot, start, width, ordered: Span(slot, start, start + width, ordered, "new"),
    st.sampled_from(["1/0", "2/0", "2/1"]),
    st.integers(0, 200),
    st.integers(1, 5),
    st.booleans(),
)


@given(st.permutations(range(claims.MOST_HOLES * 2)))
def test_ranges_are_accepted_in_any_order_and_once(order):
    text = "{}"
    for span in (Span("1/0", 10 * n, 10 * n + 10) for n in order):
        assert claims.admits(*claims.parse(text), span)
        text = claims.tidied(*claims.parse(text + span.line()))
        assert not claims.admits(*claims.parse(text), span._replace(start=span.stop - 1))
    assert text == f'{{"1/0": [{10 * len(order)}]}}'


@given(st.lists(SPANS, max_size=60), SPANS)
def test_tidying_opens_nothing_and_keeps_the_ends(spans, later):
    slots, lines = claims.parse(claims.tidied({}, spans))
    assert len(lines) <= claims.MOST_HOLES
    assert claims.admits(slots, lines, later) <= claims.admits({}, spans, later)
    assert claims.with_ends(slots, lines) == claims.with_ends({}, spans)


def test_a_copy_has_no_holes():
    spans = [Span("2/0", 100, 110)]
    assert claims.admits({}, spans, hole := Span("1/0", 50, 60))
    assert not claims.admits(copy := claims.with_ends({}, spans), [], hole)
    assert [claims.end_in(copy, Stripe(2, remainder)) for remainder in (0, 1)] == [110, 0]
