import pytest
from hypothesis import given
from hypothesis import strategies as st

from topics.errors import InputError
from topics.limits import MAX_AMOUNT
from topics.quantities import format_number, is_device, parse_amounts, parse_quantity, to_number


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", "0.5", 500),
        ("cpu", ".5", 500),
        ("cpu", 0.1, 100),
        ("cpu", 4.35, 4350),
        ("cpu", "2e3", 2_000_000),
        ("cpu", "1n", 1),
        ("cpu", 1e-7, 1),
        ("cpu", "+1k", 1_000_000),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1G", 10**9),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "100m", 1),
        ("memory", " 4 Gi ", 2**32),
        ("memory", MAX_AMOUNT, MAX_AMOUNT),
        ("hugepages-2Mi", "2Mi", 2**21),
        ("ephemeral-storage", 7, 7),
        ("disk", 7, 7),
        ("example.com/licence", 7, 7000),
    ],
)
def test_quantities_are_exact_and_round_up(resource, quantity, amount):
    assert parse_quantity(resource, quantity) == amount


@pytest.mark.parametrize(
    "quantity",
    [
        -1,
        "-1m",
        float("nan"),
        float("inf"),
        "",
        "Gi",
        "4GB",
        "1,5",
        "1_000",
        "\u0663",
        "1e999",
        "1e9999999",
        "8Ei",
    ],
)
def test_bad_quantities_are_refused_by_resource(quantity):
    with pytest.raises(InputError, match=r"^memory: "):
        parse_quantity("memory", quantity)


@given(st.sampled_from(["cpu", "memory"]), st.integers(0, 10**14))
def test_an_output_number_reads_back_as_the_same_amount(resource, amount):
    assert parse_quantity(resource, to_number(resource, amount)) == amount


def test_zero_is_absent_and_names_are_in_order():
    assert list(parse_amounts({"memory": 1, "gpu": "0m", "cpu": 1}).items()) == [("cpu", 1000), ("memory", 1)]


def test_devices_are_known_by_name():
    assert [is_device(name) for name in ("gpu", "amd.com/gpu", "vgpu", "gpu/x")] == [True, True, False, False]


def test_numbers_are_shown_as_people_write_them():
    shown = [("memory", 3 * 2**29), ("memory", 100 * 2**30), ("memory", 1000), ("cpu", 0.25), ("cpu", 0)]
    assert [format_number(*each) for each in shown] == ["1.5Gi", "100Gi", "1000", "0.25", "0"]
