import pytest
from hypothesis import given
from hypothesis import strategies as st

from topics.errors import InputError
from topics.times import format_time, parse_time

NOON = 1_893_499_200_000


@pytest.mark.parametrize(
    "time",
    [
        "2030-01-01T12:00:00Z",
        "2030-01-01t12:00:00z",
        "2030-01-01 12:00:00",
        "2030-01-01T13:30:00+01:30",
        "2030-01-01T12:00:00.000000123Z",
        NOON // 1000,
        NOON / 1000,
        str(NOON // 1000),
    ],
)
def test_spellings_of_one_moment_agree(time):
    assert parse_time(time) == NOON


@pytest.mark.parametrize(
    "time", [-1, NOON, 10**400, float("nan"), "nan", "", "noon", "01/02/2030", "1969-12-31T00:00:00Z"], ids=type
)
def test_what_is_not_a_time_is_refused(time):
    with pytest.raises(InputError, match="RFC 3339"):
        parse_time(time)


def test_output_is_utc_with_milliseconds():
    assert format_time(NOON) == "2030-01-01T12:00:00.000Z"


@given(st.integers(0, 10**14))
def test_output_reads_back_exactly(millis):
    assert parse_time(format_time(millis)) == parse_time(millis / 1000) == millis
