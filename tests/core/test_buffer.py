import pytest
from hypothesis import given
from hypothesis import strategies as st

from segment_service.core.buffer import Buffer
from segment_service.core.segment import MAX_ID, Stripe
from segment_service.core.sizing import GROWTH, SegmentSizer

stripes = st.integers(1, 12).flatmap(lambda d: st.builds(Stripe, st.just(d), st.integers(0, d - 1)))


@pytest.mark.parametrize(("remainder", "first"), [(0, 3003), (1, 3001), (2, 3002)])
def test_a_segment_starts_at_the_first_number_of_its_stripe(remainder, first):
    assert Stripe(3, remainder).ids(3001, 4001)[0] == first


@given(stripes, st.integers(0, MAX_ID - 50), st.integers(0, 50))
def test_a_segment_holds_exactly_the_numbers_of_its_stripe(stripe, old, width):
    expected = [n for n in range(old, old + width) if n % stripe.delta == stripe.remainder]
    assert list(stripe.ids(old, old + width)) == expected


@given(stripes, stripes)
def test_stripes_meet_exactly_when_they_share_a_number(one, other):
    assert one.meets(other) == bool(set(one.ids(0, 200)) & set(other.ids(0, 200)))


@given(
    st.floats(0, 1),
    st.lists(
        st.tuples(st.sampled_from(["add", "one", "take", "lease", "drop"]), st.integers(1, 9))
    ),
)
def test_the_buffer_behaves_as_a_plain_queue_of_ids(threshold, steps):
    buffer, queue, counter, floor, issued = Buffer(threshold), [], 0, 0, 0
    for action, number in steps:
        got = []
        if action == "add":
            segment = Stripe(2, 1).ids(counter, counter := counter + 2 * number)
            buffer.add(segment)
            queue += [each for each in segment if each >= floor]
        elif action == "drop":
            floor = max(floor, counter + 3 - number)
            buffer.drop_below(counter + 3 - number)
            queue = [each for each in queue if each >= floor]
        elif action == "one":
            got = [each for each in [buffer.one()] if each is not None]
            assert len(got) == min(1, len(queue))
        elif action == "take":
            got = [each for part in buffer.take(number) or [] for each in part]
            assert len(got) == (number if number <= len(queue) else 0)
        else:
            got = list(buffer.lease(number))
            assert bool(queue) <= len(got) <= number
        assert got == queue[: len(got)]
        del queue[: len(got)]
        issued += len(got)
        assert (buffer.held, buffer.issued) == (len(queue), issued)
        assert queue or buffer.wants_load


def test_the_next_segment_is_due_at_the_threshold_and_only_until_it_comes():
    buffer = Buffer(0.1)
    buffer.add(range(100))
    buffer.take(9)
    assert (buffer.wants_load, buffer.stride) == (False, 1)
    buffer.one()
    assert buffer.wants_load
    buffer.add(range(100, 200))
    buffer.take(99)
    assert not buffer.wants_load
    buffer.one()
    assert buffer.wants_load


def test_the_size_grows_by_a_bounded_factor_until_a_segment_lasts_the_runway():
    sizer = SegmentSizer(runway=900)
    sizes = [sizer.next_size(second, second * 1000, 1000, 10**7) for second in range(6)]
    assert sizes == [1000, 1000 * GROWTH, 1000 * GROWTH**2, 1000 * GROWTH**3, 900_000, 900_000]
    assert sizer.next_size(10**6, 5001, 1000, 10**7) == 450_000
    assert sizer.next_size(10**6 + 1, 10**9, 1000, 500_000) == 500_000
