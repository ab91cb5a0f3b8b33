"""Formats, periods, check digits and limits, with no store."""

from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from stdnum import ean, iso11649, luhn
from stdnum.iso7064 import mod_97_10

from segment_service.core.series.checks import CHECKS
from segment_service.core.series.inputs import checked_text, parse_day
from segment_service.core.series.periods import FIRST_DAY, LAST_DAY
from segment_service.core.series.rules import Rules
from segment_service.errors import BadInputError
from segment_service.settings.series import SeriesSettings


def rules(format, **settings):
    return SeriesSettings(format=format, **settings).rules()


@pytest.mark.parametrize(
    ("format", "settings", "day", "text", "period"),
    [
        (
            "ORD-{YYYY}{MM}{DD}-{n:06}",
            {"reset": "day"},
            "2026-12-25",
            "ORD-20261225-000007",
            20261225,
        ),
        ("{GGGG}-W{WW}-{n}", {"reset": "week"}, "2024-12-30", "2025-W01-7", 20241230),
        ("{GGGG}-W{WW}-{n}", {"reset": "week"}, "2027-01-03", "2026-W53-7", 20261228),
        ("{YY}{MM}{n:03}", {"reset": "month"}, "2028-02-29", "2802007", 20280201),
        ("{FY}/{n}", {"reset": "year", "year_starts": 4}, "2026-03-31", "25-26/7", 20250401),
        ("{FY}/{n}", {"reset": "year", "year_starts": 4}, "2026-04-01", "26-27/7", 20260401),
        ("{{{scope}}}{n:02}", {}, "2026-04-01", "{{0}}07", 0),
        ("INV{YYYY}{n:06}{check}", {"check": "mod97"}, "2026-04-01", "INV202600000790", 0),
    ],
)
def test_the_text_and_the_period_come_from_one_date(format, settings, day, text, period):
    series, day = rules(format, **settings), parse_day(day)
    assert (series.template.render("{0}", day, 7), series.periods.of(day)) == (text, period)


@pytest.mark.parametrize(
    ("format", "settings", "cause"),
    [
        ("ORD", {}, "needs the count"),
        ("{n}{n}", {}, "twice"),
        ("{n}{yyyy}", {}, "no field {yyyy}"),
        ("{n}{}", {}, "no field {}"),
        ("{n.real}", {}, "no field"),
        ("{n}{scope:>9}", {}, "no field {scope:>9}"),
        ("{n:6}", {}, "no padding"),
        ("{n:016}", {}, "no padding"),
        ("{n", {}, "unmatched brace"),
        ("{n}\n", {}, "control character"),
        ("{scope}{n}", {}, "two scopes"),
        ("{n}0{YYYY}{scope}", {}, "two scopes"),
        ("{MM}{DD}-{n}", {"reset": "day"}, "which day"),
        ("{YYYY}-{n}", {"reset": "month"}, "which month"),
        ("{YYYY}{MM}-{n}", {"reset": "week"}, "which week"),
        ("{YYYY}-{n}", {"reset": "year", "year_starts": 4}, "needs {FY}"),
        ("{GGGG}{WW}-{n}", {"reset": "year"}, "which year"),
        ("{YYYY}{WW}-{n}", {"reset": "week"}, "its own year"),
        ("{GGGG}{MM}{DD}-{n}", {"reset": "day"}, "ISO week's year"),
        ("{FY}-{n}", {}, "year_starts"),
        ("{n}{check}", {}, "go together"),
        ("{n}", {"check": "luhn"}, "go together"),
        ("{n:02}", {"start": 100}, "not even the first"),
        ("INV-{n:05}", {"max_length": 8}, "not even the first"),
        ("{n}", {"keep_days": 5}, "needs a reset"),
        ("{n}", {"timezone": "Asia/Shangai"}, "not a time zone"),
        ("{n}", {"timezone": "Asia"}, "not a time zone"),
    ],
)
def test_unsound_settings_are_refused_with_the_cause(format, settings, cause):
    with pytest.raises(ValidationError) as refused:
        rules(format, **settings)
    assert cause in str(refused.value)


PIECES = [
    "{scope}",
    "{YYYY}",
    "{YY}",
    "{MM}",
    "{DD}",
    "{GGGG}{WW}",
    "{FY}",
    "-",
    "1",
    "{YY}{MM}{DD}",
]


@given(
    st.tuples(st.lists(st.sampled_from(PIECES), max_size=4), st.sampled_from(["{n}", "{n:04}"]))
    .flatmap(lambda parts: st.permutations([*parts[0], parts[1]]))
    .map("".join),
    st.text("1-a", min_size=1, max_size=4),
    st.dates(FIRST_DAY, LAST_DAY),
    st.integers(0, 9999),
)
def test_every_accepted_format_reads_back_in_one_way(format, scope, day, n):
    for reset in ("never", "day", "week", "month", "year"):
        try:
            series = rules(format, reset=reset, year_starts=4 if "FY" in format else 1)
        except ValidationError:
            continue
        parsed = series.template.parse(series.template.render(scope, day, n))
        assert parsed.scope == (scope if "scope" in format else None)
        assert (series.periods.of(parsed.day), parsed.n) == (series.periods.of(day), n)


@given(st.text("0123456789", min_size=1, max_size=20), st.text("ABCXYZ", max_size=3))
def test_check_digits_agree_with_stdnum(digits, letters):
    text = f"{letters}-{digits}"
    assert CHECKS["luhn"].compute(text) == luhn.calc_check_digit(digits)
    assert CHECKS["gs1"].compute(text) == ean.calc_check_digit(digits)
    assert CHECKS["mod97"].compute(text) == mod_97_10.calc_check_digits(letters + digits)


def test_a_mistyped_number_is_not_read():
    template = rules("{n:010}{check}", check="luhn").template
    assert template.parse("79927398713").n == 7992739871
    with pytest.raises(BadInputError, match="wrong check digit"):
        template.parse("79927398714")
    with pytest.raises(BadInputError, match="does not fit"):
        rules("{YYYY}{MM}{DD}-{n}").template.parse("20260230-1")


def test_max_length_leaves_each_scope_its_own_room():
    series = rules("{scope}/{FY}/{n}", year_starts=4, max_length=16)
    assert [series.highest("x" * size) for size in (4, 8, 9)] == [99_999, 9, -1]


def test_retention_keeps_the_period_of_the_oldest_day():
    series = rules("{YYYY}{MM}-{n}", reset="month", keep_days=30)
    assert series.oldest_period(date(2026, 3, 30)) == 20260201
    assert series.oldest_period(date(2026, 3, 31)) == 20260301
    assert series.latest_period(date(2026, 1, 31)) == 20260201


def test_today_is_that_of_the_series_zone():
    now_ms = int(datetime.fromisoformat("2026-03-31T18:30:00Z").timestamp() * 1000)
    india = rules("{n}", timezone="Asia/Kolkata")
    assert [india.today(now_ms - 1).day, india.today(now_ms).day] == [31, 1]


@pytest.mark.parametrize("text", ["", "x" * 65, "a\nb", "a\0", " a", "a\u200b", "\udcff"])
def test_a_scope_is_short_visible_text(text):
    with pytest.raises(BadInputError, match="the scope"):
        checked_text("scope", text)


@pytest.mark.parametrize("text", ["20260401", "2026-4-1", "2026-02-30", "1926-04-01", "2026-W01-1"])
def test_a_date_is_one_real_day(text):
    with pytest.raises(BadInputError, match="the date must"):
        parse_day(text)


@pytest.mark.parametrize(
    ("format", "march", "april"),
    [
        ("{FYSTART}-{FYEND}/{n}", "2025-2026/1", "2026-2027/1"),
        ("{FYSTART}-{FYEND:2}/{n}", "2025-26/1", "2026-27/1"),
        ("FY{FYEND:2}/{n}", "FY26/1", "FY27/1"),
        ("{FYSTART:2}{MM}{n}", "25031", "26041"),
        ("{FYEND}/{n}", "2026/1", "2027/1"),
    ],
)
def test_the_ends_of_a_fiscal_year(format, march, april):
    rules = Rules(format, reset="year", year_starts=4)
    days = [date(2026, 3, 31), date(2026, 4, 1)]
    assert [rules.template.render("", day, 1) for day in days] == [march, april]
    for day in (*days, date(2000, 1, 1), date(2098, 12, 31)):
        read = rules.parse(rules.template.render("", day, 1))
        assert rules.periods.of(read.day) == rules.periods.of(day)
    with pytest.raises(BadInputError, match="needs year_starts"):
        Rules(format)


def test_rf_references_are_valid_by_iso_11649():
    rules = Rules("RF{check}{n:07}", check="rf")
    assert rules.template.render("", date(2026, 1, 1), 1000071) == "RF741000071"
    scoped = Rules("RF{check}{scope}X{YY}{n}", check="rf")
    for n in range(1, 1000):
        for each in (rules, scoped):
            assert iso11649.is_valid(number := each.template.render("AB1", date(2026, 1, 1), n))
            assert each.parse(number).n == n
    assert len(scoped.template.render("A" * 12, date(2026, 1, 1), scoped.highest("A" * 12))) == 25
    with pytest.raises(BadInputError, match="digits and capitals"):
        scoped.checked_scope("a-b")
    for wrong in ("{n}{check}", "RF{check}-{n}", "RF{check}{n:015}0000000"):
        with pytest.raises(BadInputError, match=r"RF reference|max_length = 25"):
            Rules(wrong, check="rf")


def test_words_in_the_settings_may_have_capitals():
    settings = SeriesSettings(format="{YYYY}{n}{check}", reset="Year", check="Luhn")
    assert (settings.reset, settings.check) == ("year", "luhn")
