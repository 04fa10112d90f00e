"""NumPy and MATLAB files, the vectors file, the demo and the flags."""

import argparse
import shutil

import numpy as np
import pytest
from scipy.io import savemat, wavfile

from hil.cli.data_flags import add_data_flags, data_options
from hil.data.dataset import Windows
from hil.data.load import load_dataset, load_windows
from hil.data.options import DataOptions, Expect
from hil.data.synthetic import vibration_demo
from hil.data.vectors_file import save_vectors
from hil.errors import InputError
from support.recordings import assert_same, signal

X = signal(20 * 32).reshape(20, 32, 3)
Y = np.arange(20) % 2


@pytest.fixture
def npz(tmp_path):
    def save(*unnamed, **arrays):
        np.savez(tmp_path / "data.npz", *unnamed, **arrays)
        return tmp_path / "data.npz"

    return save


def test_the_usual_ways_to_save_windows_agree(npz, tmp_path):
    clean = load_dataset(npz(x=X, y=Y))
    assert (len(clean.train) + len(clean.test), clean.train.x.shape[1:], clean.labels) == (
        20,
        (32, 3),
        ("0", "1"),
    )
    assert_same(load_dataset(npz(X, Y)), clean)
    assert_same(load_dataset(npz(X=X.transpose(0, 2, 1), Y=np.eye(2)[Y])), clean)
    assert_same(load_dataset(npz(data=X[..., None].astype(float), labels=Y.astype(str))), clean)
    savemat(tmp_path / "data.mat", {"X": X, "y": Y})
    assert_same(load_dataset(tmp_path / "data.mat"), clean)
    (tmp_path / "pair").mkdir()
    np.save(tmp_path / "pair/X.npy", X)
    np.save(tmp_path / "pair/y.npy", Y)
    for path in ("pair", "pair/X.npy", shutil.make_archive(tmp_path / "z", "zip", tmp_path / "pair")):
        assert_same(load_dataset(tmp_path / path), clean)


def test_a_saved_split_is_kept(npz, tmp_path):
    arrays = {"X_train": X[:14], "y_train": Y[:14], "X_test": X[14:], "y_test": Y[14:]}
    dataset = load_dataset(npz(**arrays))
    np.testing.assert_array_equal(dataset.test.x, X[14:])
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    assert_same(load_dataset(tmp_path / "X_train.npy"), dataset)
    (tmp_path / "data.npz").unlink()
    assert_same(load_dataset(tmp_path), dataset)


@pytest.mark.parametrize("side", ["val", "valid", "validation"])
def test_validation_windows_are_trained_on(npz, side):
    parts = {"train": slice(10), side: slice(10, 14), "test": slice(14, 20)}
    arrays = {f"{key}_{name}": own[at] for name, at in parts.items() for key, own in (("x", X), ("y", Y))}
    np.testing.assert_array_equal(load_dataset(npz(**arrays)).train.x, X[:14])


def test_targets_or_classes(npz):
    assert load_dataset(npz(x=X, y=np.linspace(0, 1, 20))).train.y.shape[1:] == (1,)
    assert load_dataset(npz(x=X, y=signal(20, 2))).train.y.shape[1:] == (2,)
    assert load_dataset(npz(x=X, y=Y), options=DataOptions(task="regression")).labels == ()
    assert load_dataset(npz(x=X, y=Y, labels=["up", "down"])).labels == ("up", "down")


def test_the_layout_comes_from_the_model_or_is_asked_for(npz):
    x = signal(20 * 30, 17).reshape(20, 30, 17)
    for stored, layout in ((x, "ntc"), (x.transpose(0, 2, 1), "nct")):
        path = npz(x=stored, y=Y)
        np.testing.assert_array_equal(load_windows(path, Expect(30, 17)).x, x)
        np.testing.assert_array_equal(load_windows(path, options=DataOptions(layout=layout)).x, x)
        with pytest.raises(InputError, match="--layout"):
            load_dataset(path)
    with pytest.raises(InputError, match="in neither order"):
        load_windows(path, Expect(30, 16))
    with pytest.raises(InputError, match="--layout"):
        load_windows(npz(x=x[:, :17]), Expect(17, 17))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.array([{}, {}]), "y": [0, 1]}, "pickled"),
        ({"x": X, "y": Y[:5]}, "one label for each"),
        ({"x": np.where(np.arange(20)[:, None, None] == 7, np.nan, X), "y": Y}, "window 7 has a missing"),
        ({"x": X}, "no labels"),
        ({"x": X, "y": Y * 0}, "one class only"),
        ({"x": X[:0], "y": Y[:0]}, "shape"),
        ({"note": "hello"}, "no signal"),
    ],
)
def test_bad_arrays_are_refused(npz, arrays, cause):
    with pytest.raises(InputError, match=f"data.npz.*{cause}"):
        load_dataset(npz(**arrays))


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".mat"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    {".npz": np.savez_compressed, ".npy": np.save, ".mat": lambda to, x: savemat(to, {"x": x})}[suffix](
        path, X
    )
    whole = path.read_bytes()
    for length in (0, 9, 70, 200, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"data{suffix}"):
            load_windows(path)


def test_matlab_variables_are_matched_without_their_file_s_number(tmp_path):
    one, two = signal(3000), signal(3000, seed=1)
    savemat(
        tmp_path / "8.mat", {"X008_A": one[:, :1], "X008_B": one[:, 1], "X008RPM": 1797, "X007_A": two[:, 0]}
    )
    savemat(tmp_path / "11.mat", {"X011_B": two[:, 1], "X011_A": two[:, 0], "X011_C": two[:, 2]})
    dataset = load_dataset(tmp_path)
    assert (dataset.labels, dataset.channel_names) == (("8", "11"), ("A", "B"))
    np.testing.assert_array_equal(dataset.train.x[0], one[:256, :2])
    np.testing.assert_array_equal(dataset.train.x[dataset.train.y == 1][0], two[:256, :2])


def test_a_numbered_matlab_variable_costs_no_other_channel(tmp_path):
    for name in ("a", "bb"):
        values = signal(3000, seed=len(name))
        savemat(tmp_path / f"{name}.mat", {"s10_accel": values[:, 0], "current": values[:, 1]})
    assert load_dataset(tmp_path).channel_names == ("accel", "current")


def test_a_wav_s_bit_depth_does_not_change_its_level(tmp_path):
    counts = np.random.default_rng(0).integers(-128, 128, 400)
    for stored in np.uint8(counts + 128), np.int16(counts << 8), np.int32(counts << 24), counts / 128:
        wavfile.write(tmp_path / "a.wav", 8000, stored)
        np.testing.assert_array_equal(load_windows(tmp_path / "a.wav", Expect(400, 1)).x.ravel(), counts << 8)


def test_vectors_come_back_as_saved(tmp_path):
    path, square = tmp_path / "m.vectors.npz", X[:, :3]
    save_vectors(path, Windows(square, Y * 2), ("up", "left", "down"))
    model = Expect(3, 3, ("column3", "column2", "column1"), ("down", "up"))
    np.testing.assert_array_equal(load_windows(path, model).x, square)
    np.testing.assert_array_equal(load_windows(path, model).y, 1 - Y)
    np.testing.assert_array_equal(load_windows(path).y, Y * 2)
    save_vectors(path, Windows(square, Y[:, None].astype(np.float32)))
    assert load_windows(path).y.tolist() == Y[:, None].tolist()
    save_vectors(path, Windows(square), ("up", "down"))
    assert load_windows(path, model).y is None


def test_a_newer_vectors_file_is_refused(npz):
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        load_windows(npz(format=2, windows_v2=X))


def test_the_demo_is_seeded():
    assert_same(vibration_demo(1), vibration_demo(1))
    assert not np.array_equal(vibration_demo(1).train.x, vibration_demo(2).train.x)
    assert vibration_demo(1).train.x.shape == (600, 64, 1)


def test_flags_become_options():
    parser = argparse.ArgumentParser()
    add_data_flags(parser)
    args = parser.parse_args(["--window", "64", "--channels", "ax, 3", "--layout", "NCT"])
    assert data_options(args) == DataOptions(window=64, channels=("ax", "3"), layout="nct")
    with pytest.raises(InputError, match="--hop is 0"):
        data_options(parser.parse_args(["--hop", "0"]))


def test_rows_that_may_be_samples_or_windows_are_asked_about(npz):
    path = npz(x=signal(2000, 20), y=np.arange(2000) // 500 % 2)
    with pytest.raises(InputError, match="--rows samples"):
        load_dataset(path)
    assert load_dataset(path, options=DataOptions(rows="samples")).train.x.shape[2] == 20
    assert load_dataset(path, options=DataOptions(rows="series")).train.x.shape[1:] == (20, 1)
