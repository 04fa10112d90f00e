"""A table as people and spreadsheets save it reads as the clean one does, or is refused at its row."""

import re
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.data.formats import delimited
from hil.data.load import load_dataset
from hil.data.options import DataOptions
from hil.data.sources import list_files
from hil.errors import InputError
from support.recordings import assert_same, csv_text, labelled_rows, samples, signal, told, write

CLEAN = csv_text(labelled_rows(["walk", "run v1.2", "walk", "run v1.2"]), "ax,ay,az,label")


def european(text, separator=";"):
    return re.sub(r"(?<!v\d)\.", ",", text.replace(",", separator))


def each_line(text, change):
    return "".join(change(index, line) + "\n" for index, line in enumerate(text.splitlines()))


def with_line(text, number, line):
    return each_line(text, lambda index, own: line if index + 1 == number else own)


def load(folder, content, **options):
    return load_dataset(write(folder, {"log.csv": content}) / "log.csv", options=DataOptions(**options))


def read(path):
    return delimited.read_delimited(list_files(path, ExitStack())[0][0])


FORMS = {
    "decimal commas": european,
    "tabs and decimal commas": lambda text: european(text, "\t"),
    "quoted decimal commas": lambda text: each_line(european(text, '","'), lambda _, line: f'"{line}"'),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "doubled line ends": lambda text: text.replace("\n", "\r\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "title": lambda text: "Logger export, March 2024\nRate,100\n\n" + text,
    "padded title": lambda text: "Logger export,,,\n,,,\n" + text,
    "number as title": lambda text: "100\n" + text,
    "sep line": lambda text: "sep=;\n" + european(text),
    "units": lambda text: text.replace("label\n", "label\ng,g,g,\n"),
    "commented header": lambda text: "# " + text,
    "comments": lambda text: each_line(text, lambda index, line: line + "\n# ok" * (index == 300)),
    "blank lines": lambda text: each_line(text, lambda index, line: line + "\n" * (index % 37 == 0)),
    "empty rows": lambda text: each_line(text, lambda index, line: line + "\n,,," * (index in (5, 500))),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "padding": lambda text: text.replace(",", " ,  "),
    "letter case": lambda text: text.replace("label", "LABEL").replace("walk", "Walk", 3),
    "row numbers": lambda text: each_line(text, lambda index, line: f"{index or ''},{line}"),
    "dates": lambda text: each_line(
        text, lambda i, line: f"{f'01.02.2024 10:{i // 60}:{i % 60}' if i else 'when'},{line}"
    ),
    "unix time": lambda text: each_line(
        text, lambda i, line: f"{1700000000000 + i * 10 if i else 'u'},{line}"
    ),
    "serial monitor": lambda text: each_line(text, lambda i, line: f"10:00:{i % 60:02}.125 -> {line}"),
    "plotter names": lambda text: re.sub(r"(?m)^(-?\d.*?),(.*?),", r"ax:\1,ay:\2,az:", text),
    "closing semicolons": lambda text: text.replace("\n", ";\n"),
    "no header": lambda text: text.partition("\n")[2],
    "everything": lambda text: "\ufeffTitle;;;\r\n\r\n" + european(text).replace("\n", "\r\n") + "\r\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(tmp_path, form):
    dataset = load(tmp_path, FORMS[form](CLEAN))
    assert_same(dataset, load(tmp_path, CLEAN))
    assert dataset.channel_names == ("ax", "ay", "az") or form == "no header"


@pytest.mark.parametrize("row", [2, 3, 400, 800])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1.5,,2.5,walk", "ay has a missing value"),
        ("1.5,NaN,2.5,walk", "ay has a missing value"),
        ("1.5,1e99,2.5,walk", "ay is infinite or too large"),
        ("#DIV/0!,1.5,2.5,walk", "ax holds '#DIV/0!'"),
        ("1.5,2.5", "2 values where the others have 4"),
        ("1.5,2.5,3.5,4.5,walk", "5 values where the others have 4"),
        ("1.5,2.5,3.5,wlak", "'wlak' has 1 sample"),
    ],
)
def test_a_bad_row_is_named_as_an_editor_numbers_it(tmp_path, row, line, cause):
    with pytest.raises(InputError, match=rf"log\.csv, row {row + 2}: .*{re.escape(cause)}"):
        load(tmp_path, "A title\n\n" + with_line(CLEAN, row, line))


def test_rows_are_numbered_across_blocks(tmp_path, monkeypatch):
    clean = load(tmp_path, CLEAN)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 700)
    assert_same(load(tmp_path, CLEAN), clean)
    with pytest.raises(InputError, match="row 751: "):
        load(tmp_path, with_line(with_line(CLEAN, 750, "1,,2,walk"), 100, "\n"))


def test_a_gap_in_a_column_that_is_not_used_does_no_harm(tmp_path):
    assert load(tmp_path, with_line(CLEAN, 9, "1.5,,2.5,walk"), channels=("ax", "3")).channel_names == (
        "ax",
        "az",
    )


def test_a_channel_with_a_long_gap_is_not_taken_for_text(tmp_path):
    text = each_line(CLEAN, lambda index, line: line[line.index(",") :] if 300 < index < 500 else line)
    with pytest.raises(InputError, match="row 302: ax has a missing value"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_line(european(CLEAN), 5, "1.234;0,5;0,5;walk"), "row 5: ax holds '1.234'"),
        ("a\tb\n" + "1,234\t12,345\n" * 9, "thousands or decimals"),
        (re.sub(r"-([\d.]+)", r"(\1)", CLEAN), "row 2: ay holds .*not a plain number"),
        (
            european(csv_text([[*row, "1 500", "a"] for row in signal(99).tolist()], "ax,ay,az,load,label")),
            "row 2: load holds",
        ),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "is empty"),
        ("ax,ay,az\n", "no rows of numbers"),
    ],
    ids=["point among commas", "thousands", "brackets", "spaces", "utf-16", "empty", "header only"],
)
def test_what_is_ambiguous_or_unreadable_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, text)


def test_decimal_commas_may_first_appear_late(tmp_path):
    write(tmp_path, {"a.csv": "1;2\n" * 1000 + "0,5;2\n"})
    assert read(tmp_path / "a.csv").values[-1].tolist() == [0.5, 2]


@settings(max_examples=60)
@given(
    st.integers(2, 40),
    st.integers(1, 6),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), (" ", "."), (" ", ",")]),
    st.booleans(),
)
def test_reads_back_what_pandas_writes(tmp_path_factory, rows, columns, marks, header):
    values = signal(rows, columns, seed=rows)
    names = [f"s{index}" for index in range(columns)]
    path = tmp_path_factory.mktemp("table") / "a.csv"
    header = header or (columns == 1 and marks[1] == ",")
    frame = pd.DataFrame(values, columns=names)
    frame.to_csv(path, sep=marks[0], decimal=marks[1], header=header, index=False, float_format="%.4f")
    found = read(path)
    np.testing.assert_array_equal(np.float32(found.values), values)
    assert (list(found.names) == names) == header


@settings(max_examples=300)
@given(st.lists(st.text(alphabet='012.,;\t "#a-e', max_size=12), max_size=12), st.integers(0, 30))
def test_damage_gives_a_message_and_never_a_crash(tmp_path_factory, junk, kept):
    text = "\n".join(CLEAN.splitlines()[:kept] + junk)
    with pytest.raises(InputError, match=r"log\.csv"):
        load(tmp_path_factory.mktemp("junk"), text, window=50)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("row", "line"), [(1, "ax (m/s²),ay,az,label"), (700, "1,2,3,Stürzen")])
def test_windows_1252_is_refused_at_its_row(tmp_path, ending, row, line):
    with pytest.raises(InputError, match=rf"log\.csv, row {row}: .*not UTF-8.*Save the file"):
        load(tmp_path, with_line(CLEAN, row, line).replace("\n", ending).encode("cp1252"))


@pytest.mark.parametrize("lost", [1, 6, 9, 10, 14, 22])
def test_a_last_line_that_is_cut_off_is_left_out(tmp_path, lost):
    dataset = load(tmp_path, CLEAN[: -1 - lost])
    assert_same(dataset, load(tmp_path, CLEAN[: CLEAN.rindex("\n", 0, -1) + 1]))
    assert "a last line that is cut off: log.csv row 801" in told(load(tmp_path, CLEAN[: -1 - lost]))


def test_a_last_number_that_lost_its_decimals_is_left_out(tmp_path):
    text = "".join(f"{a:.3f},{b:.3f}\n" for a, b in signal(50, 2))
    assert len(read(write(tmp_path, {"a.csv": text[:-1]}) / "a.csv").values) == 50
    assert len(read(write(tmp_path, {"a.csv": text[:-2]}) / "a.csv").values) == 49


def test_unlabelled_stretches_are_left_out(tmp_path):
    rows = labelled_rows(["", "walk", "", "run"] * 3, run=300)
    dataset = load(tmp_path, csv_text(rows, "ax,ay,az,label"))
    labelled = {np.float32(row[:3]).tobytes() for row in rows if row[3]}
    assert dataset.labels == ("run", "walk") and samples(dataset.train) | samples(dataset.test) <= labelled
    assert "1,800 rows with no label" in told(dataset)


def test_a_terminal_s_own_lines_end_recordings(tmp_path):
    for seed, name in enumerate(("up", "down")):
        takes = "".join("-,-,-\n" + csv_text(signal(40, seed=10 * seed + take), "") for take in range(5))
        write(tmp_path, {f"{name}.txt": f"Connected\n{takes}quit\n\nClosed, bye\n"})
    dataset = load_dataset(tmp_path)
    assert (dataset.train.x.shape, dataset.test.x.shape) == ((8, 40, 3), (2, 40, 3))
    assert "rows without numbers" in told(dataset)
