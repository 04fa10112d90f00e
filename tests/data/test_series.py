"""UCR tables, `.ts` files and run-to-failure tables."""

import numpy as np
import pandas as pd
import pytest

from hil.data.load import load_dataset, load_windows
from hil.data.options import DataOptions, Expect
from hil.errors import InputError
from support.recordings import csv_text, signal, told, write

X = signal(20, 24)
Y = np.arange(20) % 2 * 2 - 1


def write_archive(folder, suffix="tsv", **style):
    for side, rows in (("TRAIN", slice(12)), ("TEST", slice(12, None))):
        np.savetxt(folder / f"Set_{side}.{suffix}", np.column_stack([Y, X])[rows], **style)
    return folder / f"Set_TRAIN.{suffix}"


@pytest.mark.parametrize(("suffix", "delimiter"), [("tsv", "\t"), ("txt", "  "), ("txt", ",")])
def test_a_ucr_table_finds_its_test_file(tmp_path, suffix, delimiter):
    for path in (write_archive(tmp_path, suffix, delimiter=delimiter), tmp_path):
        dataset = load_dataset(path)
        assert dataset.labels == ("-1", "1") and f"Set_TEST.{suffix}" in told(dataset)
        np.testing.assert_array_equal(dataset.test.x[:, :, 0], X[12:])
        assert dataset.test.y.tolist() == [0, 1] * 4


@pytest.mark.parametrize("stem", ["t", ""])
def test_a_window_s_columns_are_put_in_order(tmp_path, stem):
    frame = pd.DataFrame(X, columns=[f"{stem}{index}" for index in range(24)])
    frame.sort_index(axis=1).assign(label=Y).to_csv(tmp_path / "beats.csv", index=False)
    np.testing.assert_array_equal(load_windows(tmp_path / "beats.csv").x[:, :, 0], X)


def test_test_series_of_another_length_are_refused(tmp_path):
    np.savez(
        tmp_path / "a.npz", x_train=X[:12, :, None], y_train=Y[:12], x_test=X[12:, :20, None], y_test=Y[12:]
    )
    with pytest.raises(InputError, match="20 samples where the training data has 24"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("style", [{}, {"index": False}, {"index": False, "header": False}])
def test_a_window_a_row_with_the_label_last(tmp_path, style):
    x = signal(20, 40)
    pd.DataFrame(x).assign(label=Y).to_csv(tmp_path / "beats.csv", **style)
    windows = load_windows(tmp_path / "beats.csv")
    np.testing.assert_array_equal(windows.x[:, :, 0], x)
    assert windows.y.tolist() == [0, 1] * 10


def test_series_are_cut_to_a_shorter_model_and_refused_by_a_longer(tmp_path):
    path = write_archive(tmp_path)
    dataset = load_dataset(path, expect=Expect(12, 1), options=DataOptions(hop=12))
    np.testing.assert_array_equal(dataset.test.x.reshape(8, 24), X[12:])
    with pytest.raises(
        InputError, match="row 1: the recording of '-1' has 24 samples, shorter than the window of 30"
    ):
        load_dataset(path, expect=Expect(30, 1))


def test_trailing_nan_is_padding_and_any_other_is_missing(tmp_path):
    table = np.column_stack([Y, X])
    table[3, 15:] = table[4, 20:] = np.nan
    np.savetxt(tmp_path / "a.tsv", table, delimiter="\t")
    np.testing.assert_allclose(load_windows(tmp_path / "a.tsv").x[3, [0, -1], 0], X[3, [0, 13]])
    table[6, 5] = np.nan
    np.savetxt(tmp_path / "a.tsv", table, delimiter="\t")
    with pytest.raises(InputError, match="row 7: column6 has a missing value"):
        load_dataset(tmp_path / "a.tsv")


def test_the_window_comes_from_training_series_only(tmp_path):
    head = "# Two channels\n@equalLength false\n@classLabel true Up Down\n@data\n"
    train = head + "0,2,4:1,1,1:Up\n4,3,2,1,0:1,1,1,1,1:Down\n"
    test = head + "0,1,2,3,4,5,6,7,8:0,0,0,0,0,0,0,0,0:Up\n"
    dataset = load_dataset(write(tmp_path, {"a_TRAIN.ts": train, "a_TEST.ts": test}))
    assert dataset.train.x[0].T.tolist() == [[0, 1, 2, 3, 4], [1] * 5]
    assert dataset.test.x[0, :, 0].tolist() == [0, 2, 4, 6, 8]
    assert "the test data has no window of Down" in told(dataset)


def test_ts_targets_and_time_stamps(tmp_path):
    text = (
        "@timeStamps true\n@targetLabel true\n@data\n(2007-01-01 00:00:00,1.5),(2007-01-01 00:01:00,2.5):7\n"
    )
    windows = load_windows(write(tmp_path, {"a.ts": text}))
    assert (windows.x.tolist(), windows.y.tolist()) == ([[[1.5], [2.5]]], [[7.0]])


@pytest.mark.parametrize("row", ["1,?,3:a", "1,x,3:a", "1,2:a", "1,2,3:1,2,3:a", "1,2,3", "1,2,3:c"])
def test_a_bad_ts_row_is_named(tmp_path, row):
    text = "@equalLength true\n@classLabel true a b\n@data\n\n" + "1,2,3:a\n3,2,1:b\n" * 2 + row
    with pytest.raises(InputError, match=r"a\.ts, row 9: "):
        load_dataset(write(tmp_path, {"a.ts": text}))


def engines(lives, header=""):
    rows = [
        np.column_stack([np.full(life, unit), np.arange(life) + 1, np.full(life, 100), signal(life, 2, life)])
        for unit, life in enumerate(lives, 1)
    ]
    return csv_text(np.concatenate(rows), header).replace(",", " ")


@pytest.fixture
def fleet(tmp_path):
    files = {"train_A1.txt": engines([200, 60]), "test_A1.txt": engines([40, 20]), "RUL_A1.txt": "140\n7\n"}
    return write(tmp_path, files)


def test_run_to_failure(fleet):
    for path in (fleet, fleet / "train_A1.txt"):
        dataset = load_dataset(path)
        assert dataset.train.x.shape == (171 + 31, 30, 2)
        assert dataset.train.y[:171, 0].tolist() == [min(left, 125) for left in range(170, -1, -1)]
        assert dataset.test.y.tolist() == [[125], [7]] and dataset.uncapped_test_targets.tolist() == [
            [140],
            [7],
        ]
        np.testing.assert_array_equal(dataset.test.x[0], signal(40, 2, 40)[10:])
        assert (dataset.test.x[1, :11] == signal(20, 2, 20)[0]).all()
    assert load_dataset(fleet, options=DataOptions(target_cap=0)).train.y.max() == 170
    assert load_dataset(fleet, expect=Expect(30, 3, outputs=1)).train.x.shape[2] == 3
    windows = load_windows(fleet / "test_A1.txt", Expect(30, 2, dataset.channel_names, outputs=1))
    np.testing.assert_array_equal(windows.x, dataset.test.x)
    np.testing.assert_array_equal(windows.y, dataset.test.y)


def test_test_units_need_their_remaining_lives(fleet):
    write(fleet, {"RUL_A1.txt": "140\n"})
    with pytest.raises(InputError, match=r"1 row, and .* 2 units"):
        load_dataset(fleet)
    (fleet / "RUL_A1.txt").unlink()
    with pytest.raises(InputError, match="RUL file"):
        load_dataset(fleet)


def test_a_fleet_alone_is_split_by_unit(tmp_path):
    text = engines([50, 60, 70, 80, 90], "unit,cycle,setting,s1,s2")
    dataset = load_dataset(write(tmp_path, {"fleet.csv": text}))
    assert dataset.channel_names == ("s1", "s2")
    assert (dataset.train.y == 0).sum() == len(set(dataset.train.groups))
    assert (dataset.test.y == 0).sum() == len(set(dataset.test.groups)) == 5 - len(set(dataset.train.groups))


def test_several_sets_in_a_folder_are_not_mixed(fleet):
    write(fleet, {"train_A2.txt": engines([90, 60]), "test_A2.txt": engines([40, 50])})
    with pytest.raises(InputError, match="several data sets"):
        load_dataset(fleet)


def test_series_of_one_channel_are_no_log_for_a_model_of_three(tmp_path):
    np.savetxt(tmp_path / "a.tsv", np.column_stack([Y, signal(20, 96)]))
    with pytest.raises(InputError, match=r"1 channel .* where 3 are needed"):
        load_windows(tmp_path / "a.tsv", Expect(16, 3, ("column1", "column2", "column3")))


@pytest.mark.parametrize(
    ("up", "down", "kept", "resampled"),
    [
        ([200] * 7 + [90], [200] * 6 + [110, 85], 13, False),
        ([200] * 20, [100] * 4, 24, True),
        ([200] * 5 + [150, 170], [200] * 5 + [140, 160], 14, True),
    ],
)
def test_only_the_few_parts_of_timed_takes_are_left_out(tmp_path, up, down, kept, resampled):
    for label, lengths in ("up", up), ("down", down):
        (tmp_path / label).mkdir()
        for take, length in enumerate(lengths):
            values = signal(length, seed=take + 100 * len(label))
            np.savetxt(
                tmp_path / label / f"take{take:03}.csv", values, "%f", ",", header="x,y,z", comments=""
            )
    data = load_dataset(tmp_path)
    assert (len(data.train) + len(data.test), data.resampled) == (kept, resampled)
