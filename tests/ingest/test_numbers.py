from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from themecast.errors import ThemecastError
from themecast.ingest.numbers import parse_numbers


@pytest.mark.parametrize(
    ("cell", "value", "unit"),
    [
        ("1,234.50", 1234.5, None),
        ("1.234,50", 1234.5, None),
        ("1\u202f234,5", 1234.5, None),
        ("1'234.50", 1234.5, None),
        ("1,23,456.78", 123456.78, None),
        ("1.234.567", 1234567, None),
        ("0.125", 0.125, None),
        (".5", 0.5, None),
        ("1.234e3", 1234, None),
        ("($12.00)", -12, "$"),
        ("$(12.00)", -12, "$"),
        ("−£3", -3, "GBP"),
        ("12,00- €", -12, "EUR"),
        ("12.00 CR", -12, None),
        (" CHF 5 ", 5, "CHF"),
        ("１２．５", 12.5, None),
    ],
)
def test_spellings_of_a_number(cell, value, unit):
    for mark in ".,":
        numbers = parse_numbers(pa.array([cell]), mark)
        assert (numbers.values[0], numbers.units[0].as_py()) == (value, unit)
        assert not numbers.ambiguous[0]


@pytest.mark.parametrize(
    "cell", ["", "inf", "1e999", "about 5", "5k", "1.2.3", "12,34,5", "--5", "(5", "1 2", "3-4"]
)
def test_what_is_no_number_is_never_read_as_one(cell):
    assert np.isnan(parse_numbers(pa.array([cell])).values[0])


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]), st.booleans())
def test_formatted_cents_come_back(cents, marks, in_brackets):
    text = f"{Decimal(cents) / 100:,.2f}".translate(str.maketrans(",.", marks))
    text = f"({text[1:]})" if cents < 0 and in_brackets else text
    assert round(parse_numbers(pa.array([text])).values[0] * 100) == cents


@pytest.mark.parametrize(("other", "value"), [("5.25", "1.234"), ("5,25", "1234")])
def test_the_rest_of_the_file_says_what_three_decimals_mean(read, other, value):
    loaded = read("a,2024-03-15,1.234,5411,x", f'a,2024-03-15,"{other}",5411,x')
    assert loaded["amount"] == [Decimal(value), Decimal("5.25")]


def test_a_file_that_does_not_say_needs_the_setting(read):
    lines = "a,2024-03-15,20,5411,x", "a,2024-03-15,1.234,5411,x"
    with pytest.raises(ThemecastError, match=r"line 3: '1\.234' is ambiguous.*`decimal`"):
        read(*lines)
    assert read(*lines, decimal=",")["amount"] == [20, 1234]
