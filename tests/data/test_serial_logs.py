"""What a program prints around its numbers never costs a channel."""

import pytest

from hil.data.load import load_dataset
from hil.data.options import DataOptions
from hil.errors import InputError
from support.recordings import assert_same, labelled_rows, write

ROWS = labelled_rows(["walk", "run", "walk", "run"])


def load(folder, form, header="", **options):
    lines = [
        form.format(*row, i=index, minute=index // 60, second=index % 60, take=index // 50 % 3)
        for index, row in enumerate(ROWS)
    ]
    write(folder, {"log.txt": "\n".join([header, *lines])})
    return load_dataset(folder / "log.txt", options=DataOptions(**options))


@pytest.mark.parametrize(
    "form",
    [
        "({}, {}, {}, {!r})",
        "[{}, {}, {}, {!r}]",
        "[{},{},{},{}],",
        "10:00:01.250 -> ({}, {}, {}, {!r})",
        "{},{},{},{},3/13/2024 10:{minute}:{second} AM",
    ],
)
def test_a_printed_row_gives_the_clean_result(tmp_path, form):
    assert_same(load(tmp_path, form), load(tmp_path, "{},{},{},{}"))


@pytest.mark.parametrize(
    "form",
    [
        "Acceleration X: {}, Y: {}, Z: {} m/s^2, {}",
        "I ({i}) imu: {},{},{},{}",
        "{} g,{},{},{}",
        "{}g,{},{},{}",
        "[10:00:01] {},{},{},{}",
        "{i} ({}, {}, {}), {}",
    ],
)
def test_a_number_inside_text_is_refused(tmp_path, form):
    with pytest.raises(InputError, match=r"log\.txt, row 3: column1 changes from row to row.*number alone"):
        load(tmp_path, form)


def test_a_number_inside_text_can_be_left_out(tmp_path):
    dataset = load(tmp_path, "{} g,{},{},{}", "ax,ay,az,label", channels=("ay", "az"))
    assert dataset.channel_names == ("ay", "az")


def test_a_numbered_name_is_no_signal(tmp_path):
    dataset = load(tmp_path, "{},{},{},{},lap {take}", "ax,ay,az,label,remark")
    assert dataset.channel_names == ("ax", "ay", "az")


@pytest.mark.parametrize(
    ("header", "form", "turns", "cause"),
    [
        ("", "{turn},{},{},{},{}", ["ACC", "GYR"], "row 3: column1 changes .*'ACC', 'GYR'"),
        (
            "x,y,z,label,sensor",
            "{},{},{},{},{turn}",
            ["a", "a", "a", "g"],
            "row 5: sensor changes .*'a', 'g'",
        ),
        (
            "x,y,z,label,sensor_id",
            "{},{},{},{},{turn}",
            [1, 2, 3],
            "row 3: sensor_id changes .*'1', '2', '3'",
        ),
        ("", "{turn}: {},{},{},{}", ["acc", "gyr"], "'acc:' and 'gyr:' in turn"),
    ],
)
def test_interleaved_sensors_are_refused(tmp_path, header, form, turns, cause):
    lines = [form.format(*row, turn=turns[index % len(turns)]) for index, row in enumerate(ROWS)]
    write(tmp_path, {"log.csv": "\n".join([header, *lines])})
    with pytest.raises(InputError, match=f"{cause}.*one row for each moment"):
        load_dataset(tmp_path / "log.csv")


def test_the_check_on_a_column_reads_all_of_it(tmp_path):
    rows = labelled_rows(["walk", "run"] * 2, run=3000)
    lines = [",".join(map(str, [*row, "ag"[at > 11_000 and at % 2]])) for at, row in enumerate(rows)]
    write(tmp_path, {"log.csv": "\n".join(["x,y,z,label,from", *lines])})
    with pytest.raises(InputError, match=r"row 11003: from changes.*give --channels x,y,z$"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, options=DataOptions(channels=tuple("xyz"))).labels == ("run", "walk")
