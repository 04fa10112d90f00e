"""No file vanishes without a word."""

import shutil

import pytest

from hil.data.load import load_dataset, load_windows
from hil.errors import InputError
from support.recordings import csv_text, signal, told, write, write_logs

LOGS = ["walk/1.csv", "walk/2.csv", "run/1.csv", "run/2.csv"]


@pytest.mark.parametrize(
    "name", ["idle/1.xlsx", "idle/1.csv.gz", "idle.tar.gz", "walk/3.PARQUET", "idle/1.bin", "weights.xlsx"]
)
@pytest.mark.parametrize("load", [load_dataset, load_windows])
def test_data_that_cannot_be_read_is_refused(tmp_path, load, name):
    folder = write(write_logs(tmp_path / "set", LOGS), {name: b"\1\2"})
    for path in (folder, shutil.make_archive(tmp_path / "packed", "zip", folder)):
        with pytest.raises(InputError, match=f"{name.replace('/', '.')} may be data"):
            load(path)


@pytest.mark.parametrize(
    "name", ["walk/1.xlsx", "walk/1.csv.gz", "walk.tar.gz", "README.txt", "plot.png", "a.json"]
)
def test_other_files_are_listed(tmp_path, name):
    dataset = load_dataset(write(write_logs(tmp_path, LOGS), {name: b"\1\2"}))
    assert dataset.labels == ("run", "walk")
    assert f"Skipped: {name}" in told(dataset)


@pytest.mark.parametrize("content", ["", "ax,ay,az\n", "No sensor found\n"])
@pytest.mark.parametrize("form", ["{}/{}.csv", "{}_{}.csv"])
def test_a_file_without_rows_is_listed_unless_its_class_would_be_lost(tmp_path, form, content):
    write_logs(tmp_path, [form.format(label, take) for label in ("walk", "run") for take in (1, 2)])
    assert f"Skipped: {form.format('run', 3)}" in told(
        load_dataset(write(tmp_path, {form.format("run", 3): content}))
    )
    with pytest.raises(InputError, match="leaves nothing of the class 'idle"):
        load_dataset(write(tmp_path, {form.format("idle", 1): content}))


@pytest.mark.parametrize("name", ["copying", "notes", "weights", "report"])
def test_no_word_in_a_name_lets_a_class_vanish(tmp_path, name):
    write_logs(tmp_path, [f"{name}.csv", "idle.csv", "busy.csv"])
    assert name in load_dataset(tmp_path).labels
    for content in ("", csv_text(signal(600, seed=9)) + "1,2,3,4,5\n1,2,3\n"):
        with pytest.raises(InputError, match=f"{name}.csv"):
            load_dataset(write(tmp_path, {f"{name}.csv": content}))


def test_train_is_a_word_like_any_other_in_a_class_s_name(tmp_path):
    write_logs(tmp_path, [f"{label}_{take}.csv" for label in ("on_foot", "in_train") for take in (1, 2)])
    assert load_dataset(tmp_path).labels == ("in_train", "on_foot")


def test_tables_that_describe_a_single_sensor_s_recording_are_listed(tmp_path):
    write_logs(tmp_path, ["up/Raw Data.csv", "down/Raw Data.csv"])
    times = "event,experiment time,system time\nSTART,0.0,1612345678.1\nPAUSE,8.0,1612345686.1\n"
    dataset = load_dataset(write(tmp_path, {"up/meta/time.csv": times, "down/Metadata.csv": "v,ms\n3,10\n"}))
    assert (dataset.labels, dataset.channel_names) == (("down", "up"), ("ax", "ay", "az"))
    assert "Skipped: down/Metadata.csv, up/meta/time.csv" in told(dataset)


def test_a_file_for_each_axis_is_refused_by_name(tmp_path):
    for side in ("train", "test"):
        files = {
            f"Inertial Signals/body_acc_{axis}_{side}.txt": csv_text(signal(9, 128), "") for axis in "xyz"
        }
        write(
            tmp_path / side,
            files | {f"y_{side}.txt": "1\n" * 9, f"X_{side}.txt": csv_text(signal(9, 561), "")},
        )
    for path in (tmp_path, tmp_path / "train/Inertial Signals"):
        with pytest.raises(InputError, match=r"body_acc_x_train\.txt.*UCI HAR"):
            load_dataset(path)
