import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.errors import InputError
from hil.gate.limits import parse_accuracy, parse_latency, parse_regression, parse_rmse


@pytest.mark.parametrize(
    ("parse", "value", "spellings"),
    [
        (
            parse_latency,
            1100,
            ["1.1ms", "1.1 ms", " 1100US ", "1100\u00b5s", "1100\u03bcs", ".0011s", "1.1e3us"],
        ),
        (parse_regression, 0.07, ["7%", "7 %", "0.07", ".07"]),
        (parse_regression, 0, ["0", "0%"]),
        (parse_regression, 2, ["200%"]),
        (parse_accuracy, 0.57, ["57%", "0.57", "57"]),
        (parse_accuracy, 1, ["1", "100%", "100"]),
        (parse_accuracy, 0.01, ["1%"]),
        (parse_rmse, 12.5, ["12.5", "1.25e1"]),
    ],
)
def test_spellings_agree(parse, value, spellings):
    assert {parse(text) for text in spellings} == {value}


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (parse_latency, ["2", "0ms", "2 minutes", "1,5ms"]),
        (parse_regression, ["5", "1", "5x", "0,05"]),
        (parse_accuracy, ["101%", "0,95"]),
        (parse_rmse, ["5%", "1,5"]),
    ],
)
def test_what_is_ambiguous_or_senseless_is_refused(parse, texts):
    for text in (*texts, "", "nan", "inf", "-1", "1e999"):
        with pytest.raises(InputError, match="is not a"):
            parse(text)


@given(
    st.sampled_from([parse_latency, parse_regression, parse_accuracy, parse_rmse]),
    st.text("0129.e-+%msu ٣", max_size=8),
)
def test_any_text_gives_a_finite_number_or_a_message(parse, text):
    try:
        assert 0 <= parse(text) < float("inf")
    except InputError as error:
        assert repr(text) in str(error)
