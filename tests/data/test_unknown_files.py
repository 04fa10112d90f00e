"""No file vanishes without a word."""

import shutil

import pytest

from hil.data.load import load_dataset, load_windows
from hil.errors import InputError
from support.recordings import csv_text, signal, told, write, write_logs

LOGS = ["walk/1.csv", "walk/2.csv", "run/1.csv", "run/2.csv"]


@pytest.mark.parametrize(
    "name", ["idle/1.xlsx", "idle/1.csv.gz", "idle.tar.gz", "walk/3.PARQUET", "idle/1.bin"]
)
@pytest.mark.parametrize("load", [load_dataset, load_windows])
def test_data_that_cannot_be_read_is_refused(tmp_path, load, name):
    folder = write(write_logs(tmp_path / "set", LOGS), {name: b"\1\2"})
    for path in (folder, shutil.make_archive(tmp_path / "packed", "zip", folder)):
        with pytest.raises(InputError, match=f"{name} may be data"):
            load(path)


@pytest.mark.parametrize(
    "name", ["walk/1.xlsx", "walk/1.csv.gz", "walk.tar.gz", "summary.xlsx", "model.h5", "plot.png", "a.json"]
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
