from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.mapping.spelling import AmbiguousError, Spelling, find_zone
from pipeline.mapping.units import read_amount, read_duration, read_time
from topics.errors import InputError

LAST_OF_JANUARY = 1_706_709_900  # 2024-01-31 14:05 UTC


@pytest.mark.parametrize(
    "text", ["1234.5", "1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5", "1234,5", "1.2345E+03", "\uff11234.5"]
)
def test_numbers(text):
    assert Spelling().number(text) == 1234.5


@pytest.mark.parametrize("text", ["nan", "inf", "1e999", "1_000", "1,2,3", "about 5", "", ",", "#DIV/0!"])
def test_what_is_not_a_number(text):
    with pytest.raises(InputError):
        Spelling().number(text)


def test_other_values_settle_a_doubtful_number():
    assert Spelling(samples=lambda: ["2,5"]).number("1.234") == 1234
    assert Spelling(samples=lambda: ["2,5"]).number("1,234") == 1.234
    assert Spelling(samples=lambda: ["2.5 GB"]).number("1,234") == 1234
    assert Spelling(decimal="comma").number("1,234") == 1.234
    with pytest.raises(AmbiguousError, match="--decimal"):
        Spelling(samples=lambda: ["7"]).number("1,234")


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T14:05:00Z",
        "2024-01-31 15:05:00+01:00",
        "2024-01-31 14:05:00 +0000 UTC",
        "31/01/2024 14:05",
        "1/31/2024 2:05 PM",
        "31.01.2024 14:05:00",
        "2024/01/31 14:05:00",
        "31 Jan 2024 14:05",
        "Wed Jan 31 14:05:00 UTC 2024",
        "1706709900",
    ],
)
def test_times(text):
    assert read_time(text, None, Spelling()) == LAST_OF_JANUARY


def test_times_with_units_and_zones():
    assert read_time(LAST_OF_JANUARY * 1000, "ms", Spelling()) == LAST_OF_JANUARY
    assert read_time("45322.586805556", "spreadsheet", Spelling()) == LAST_OF_JANUARY
    assert read_time("2024-01-31 15:05", None, Spelling(zone=find_zone("Europe/Berlin"))) == LAST_OF_JANUARY


@pytest.mark.parametrize(
    ("text", "message"),
    [("01/02/2024", "--date-order"), ("Jan 31 14:05", "lacks its year"), ("31 Jan 2024 14:05 CST", "CST")],
)
def test_doubtful_dates_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_time(text, None, Spelling())


def test_day_and_month_are_never_swapped_to_fit():
    assert Spelling(samples=lambda: ["13/01/1970"]).date("02/01/1970") == 86_400
    with pytest.raises(InputError, match="order mdy"):
        Spelling(date_order="mdy").date("13/01/2024")
    with pytest.raises(AmbiguousError, match="both orders"):
        Spelling(samples=lambda: ["01/13/2024"]).date("13/01/2024")


@pytest.mark.parametrize(
    "text", ["5400", "90 min", "1.5h", "1h30m", "PT1H30M", "01:30:00", "0-01:30", "0 days 01:30:00"]
)
def test_durations(text):
    assert read_duration(text, None, Spelling()) == 5400


def test_two_part_clock_needs_a_unit():
    assert (read_duration("01:30", "s", Spelling()), read_duration("01:30", "min", Spelling())) == (90, 5400)
    with pytest.raises(InputError, match="hours:minutes or minutes:seconds"):
        read_duration("01:30", None, Spelling())


def test_a_unit_beside_the_number_wins():
    amounts = [read_amount(text, "memory", "Mi", Spelling(), None) for text in ("512", "1,5 GB", "2G")]
    assert amounts == ["512Mi", "1.5Gi", "2G"]


@given(st.text("0123456789 .,:/-+eETZPMJanhms²", max_size=24))
def test_any_text_is_read_or_refused(text):
    for read in (read_time, read_duration):
        with suppress(InputError):
            assert isinstance(read(text, None, Spelling()), int | float)
