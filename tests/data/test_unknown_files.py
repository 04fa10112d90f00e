"""No file vanishes without a word."""

import shutil

import pytest

from hil.data.load import load_dataset, load_windows
from hil.errors import InputError
from support.recordings import told, write, write_logs

LOGS = ["walk/1.csv", "walk/2.csv", "run/1.csv", "run/2.csv"]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("idle/1.xlsx", "Save it as CSV"),
        ("idle/1.csv.gz", "Unpack it"),
        ("idle.tar.gz", "Unpack it"),
        ("walk/3.PARQUET", "Convert it"),
        ("walk/3.wav", "Convert it"),
    ],
)
@pytest.mark.parametrize("load", [load_dataset, load_windows])
def test_data_that_cannot_be_read_is_refused(tmp_path, load, name, remedy):
    folder = write(write_logs(tmp_path / "set", LOGS), {name: b"\1\2"})
    for path in (folder, shutil.make_archive(tmp_path / "packed", "zip", folder)):
        with pytest.raises(InputError, match=f"{name.replace('/', '.')} looks like data.*{remedy}"):
            load(path)


@pytest.mark.parametrize(
    "name", ["walk/1.xlsx", "walk/1.csv.gz", "walk.tar.gz", "summary.xlsx", "model.h5", "plot.png", "a.json"]
)
def test_other_files_are_listed(tmp_path, name):
    dataset = load_dataset(write(write_logs(tmp_path, LOGS), {name: b"\1\2"}))
    assert dataset.labels == ("run", "walk")
    assert f"Skipped: {name}" in told(dataset)
