"""Where labels come from, which columns are channels, and where a recording ends."""

import json
import shutil
import zipfile

import numpy as np
import pytest

from hil.data import sources
from hil.data.load import load_dataset, load_windows
from hil.data.options import DataOptions, Expect
from hil.errors import InputError
from support.recordings import assert_same, csv_text, labelled_rows, signal, told, write, write_logs


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("walk.csv run.csv", "run walk"),
        ("walk1.csv walk2.csv run1.csv Run2.csv", "Run walk"),
        ("printing.csv copying.csv notice.csv", "copying notice printing"),
        ("sit_down_1.csv stand_up_1.csv sit_down_2.csv", "sit_down stand_up"),
        ("fault1_01.csv fault2_01.csv normal_01.csv", "fault1 fault2 normal"),
        ("log_inner_race_1.csv log_normal_1.csv log_outer_race_1.csv", "inner_race normal outer_race"),
        ("20240101_120000_idle.csv 20240101_130000_shake.csv", "idle shake"),
        ("subject1_sit.csv subject2_sit.csv subject1_stand.csv subject2_stand.csv", "sit stand"),
        ("97.csv 105.csv", "97 105"),
        ("दौड़ना_1.csv दौड़ना_2.csv बैठना_1.csv", "दौड़ना बैठना"),
        ("gehen_1.csv stu\u0308rzen_1.csv stürzen_2.csv", "gehen stürzen"),
        ("walk.csv walk_fast.csv", "walk walk_fast"),
        ("idle.1abc.csv wave.2def.csv", "idle wave"),
        ("bus_1.csv train_1.csv train_2.csv", "bus train"),
        ("a/1.csv a/2.csv b/1.csv", "a b"),
        ("bus/1.csv train/1.csv", "bus train"),
        ("set/subject1/up/1.csv set/subject1/down/1.csv set/subject2/up/1.csv", "down up"),
        ("up/raw/1.csv down/raw/1.csv", "down up"),
        ("session1/up.csv session1/down.csv session2/up.csv session2/down.csv", "down up"),
        ("train/up/1.csv train/down/1.csv test/up/1.csv test/down/1.csv", "down up"),
        ("train/up.csv train/down.csv test/up.csv test/down.csv", "down up"),
        ("up_train.csv down_train.csv up_test.csv down_test.csv", "down up"),
    ],
)
def test_classes_from_names(tmp_path, names, labels):
    dataset = load_dataset(write_logs(tmp_path, names.split()))
    assert dataset.labels == tuple(labels.split())
    assert set(dataset.train.y) == set(dataset.test.y) == set(range(len(dataset.labels)))


def test_a_word_of_the_name_can_be_chosen(tmp_path):
    write_logs(tmp_path, ["x_up_ann.csv", "x_up_bob.csv", "x_down_ann.csv", "x_down_bob.csv"])
    assert load_dataset(tmp_path, options=DataOptions(label="file:2")).labels == ("down", "up")


@pytest.mark.parametrize("names", [["walk_1.csv", "walk_2.csv"], ["walk/1.csv", "walk/2.csv"], ["walk.csv"]])
def test_one_class_is_refused(tmp_path, names):
    with pytest.raises(InputError, match="one class only"):
        load_dataset(write_logs(tmp_path, names))


def test_a_recording_shorter_than_the_window_is_left_out_unless_its_class_would_be(tmp_path):
    write(write_logs(tmp_path, ["a_1.csv", "a_2.csv", "b_1.csv"]), {"b_2.csv": csv_text(signal(90))})
    assert "shorter than the window of 100, the first at" in told(
        load_dataset(tmp_path, options=DataOptions(window=100))
    )
    write(tmp_path, {"c_1.csv": csv_text(signal(90, seed=9))})
    with pytest.raises(InputError, match=r"c_1\.csv.*90 samples, shorter than the window of 100"):
        load_dataset(tmp_path, options=DataOptions(window=100))


def test_litter_notes_and_a_written_model_are_not_data(tmp_path):
    clean = load_dataset(write_logs(tmp_path, ["a/1.csv", "b/1.csv"]))
    litter = [
        "README.txt",
        "a/._1.csv",
        "__MACOSX/a/1.csv",
        "how.txt",
        "m.vectors.npz",
        "report.json",
    ]
    np.savez(tmp_path / "m.npz", manifest=[1], weights=signal(900))
    assert_same(load_dataset(write(tmp_path, dict.fromkeys(litter, "Not data.\n"))), clean)


def test_a_zip_reads_as_its_folder(tmp_path):
    folder = write_logs(tmp_path / "set", ["a/1.csv", "a/2.csv", "a/10.csv", "b/1.csv", "b/2.csv"])
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "set")
    assert_same(load_dataset(packed), load_dataset(folder))
    assert_same(load_dataset(tmp_path), load_dataset(folder))


def test_a_zip_is_not_taken_for_other_files_of_the_same_names_and_sizes(tmp_path):
    for seed, name in enumerate(("set/a", "set/b", "c")):
        (tmp_path / name).mkdir(parents=True)
        np.save(tmp_path / name / "1.npy", signal(600, seed=seed))
    shutil.make_archive(tmp_path / "set/c", "zip", tmp_path / "c")
    assert load_dataset(tmp_path / "set").labels == ("a", "b", "c")


def test_zip_limits(tmp_path, monkeypatch):
    inner = b"1,2\n" * 100_000
    for name, member in (("one.zip", "a.csv"), ("two.zip", "one.zip"), ("three.zip", "two.zip")):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, inner)
        inner = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="more than 2 zips deep"):
        load_dataset(tmp_path / "three.zip")
    monkeypatch.setattr(sources, "EXPANSION_FREE_BYTES", 1000)
    with pytest.raises(InputError, match="times its size"):
        load_dataset(tmp_path / "one.zip")
    write(tmp_path, {"cut.zip": inner[:50]})
    with pytest.raises(InputError, match="not a whole zip"):
        load_dataset(tmp_path / "cut.zip")


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="the limit is"):
        load_dataset(write(tmp_path, {"a.csv": b"\0" * 1001}))


def test_columns_that_would_leak_the_class_are_dropped(tmp_path):
    for index, name in enumerate(("calm", "saw")):
        motion, noise = signal(600, seed=index), signal(600, seed=index + 5) / 1000
        magnitude = np.linalg.norm(motion, axis=1)
        magnitude[7] = np.nan
        clock = np.arange(600) * 3
        columns = [
            clock,
            *motion.T,
            magnitude,
            20 + index + noise[:, 0],
            noise[:, 1] + index,
            clock * 0 + index,
        ]
        header = "uptime,accX,accY,accZ,total,temp_c,loop_us,gain"
        write(tmp_path, {f"{name}.csv": csv_text(np.column_stack(columns), header)})
    dataset = load_dataset(tmp_path)
    assert dataset.channel_names == ("accX", "accY", "accZ")
    assert all(name in dict(dataset.understood)["Dropped"] for name in ("uptime", "total", "temp_c", "gain"))
    assert load_dataset(tmp_path, options=DataOptions(channels=("TEMP_C",))).channel_names == ("temp_c",)


def test_slow_sensors_are_kept_where_they_are_the_signal(tmp_path):
    files = {
        f"{name}.csv": csv_text(signal(600, 2, len(name)) + 900, "temp,voltage") for name in ("ok", "hot")
    }
    assert load_dataset(write(tmp_path, files)).channel_names == ("temp", "voltage")


def test_a_second_label_column_is_no_channel(tmp_path):
    rows = [[*row, len(row[-1])] for row in labelled_rows(["up", "down"] * 2)]
    write(tmp_path, {"log.csv": csv_text(rows, "ax,ay,az,activity,activity_id")})
    dataset = load_dataset(tmp_path)
    assert (dataset.labels, dataset.channel_names) == (("down", "up"), ("ax", "ay", "az"))


def test_names_against_an_unnamed_label_column_is_a_question(tmp_path):
    files = {f"{name}.csv": csv_text(labelled_rows([1, 2], seed=len(name)), "") for name in ("ann", "bert")}
    with pytest.raises(InputError, match=r"--label file   ann, bert\n  --label 4   1, 2"):
        load_dataset(write(tmp_path, files))
    assert load_dataset(tmp_path, options=DataOptions(label="4")).labels == ("1", "2")


def test_a_quantity_is_predicted_at_the_window_s_last_sample(tmp_path):
    values = signal(2000)
    write(tmp_path, {"log.csv": csv_text(np.column_stack([values, 2 * values[:, 0]]), "ax,ay,az,load")})
    dataset = load_dataset(tmp_path, options=DataOptions(label="load"))
    for side in (dataset.train, dataset.test):
        np.testing.assert_allclose(side.y[:, 0], 2 * side.x[:, -1, 0], atol=1e-3)


def test_columns_are_matched_by_name_between_files(tmp_path):
    clean = load_dataset(write_logs(tmp_path, ["a.csv", "b.csv"]))
    write(tmp_path, {"b.csv": csv_text(signal(600, seed=1)[:, ::-1], "AZ,AY,AX")})
    assert_same(load_dataset(tmp_path), clean)


def gestures(lengths, seed):
    """Each starts at 0 and drifts up, so there is a jump between takes."""
    takes = [signal(n, seed=seed + i) / 30 + np.linspace(0, 9, n)[:, None] for i, n in enumerate(lengths)]
    return "ax,ay,az\n" + "\n".join(csv_text(take, "") for take in takes)


def test_blank_lines_end_gestures_and_strays_do_not(tmp_path):
    files = {"flex.csv": gestures([50] * 10, 0), "punch.csv": gestures([50] * 10, 50)}
    dataset = load_dataset(write(tmp_path, files))
    assert (dataset.train.x.shape, dataset.test.x.shape) == ((16, 50, 3), (4, 50, 3))
    assert (dataset.train.x[:, 0] < 1).all()
    lines = files["flex.csv"].split("\n")
    write(tmp_path, {"flex.csv": "\n".join([*lines[:70], "", *lines[70:]])})
    assert_same(load_dataset(tmp_path), dataset)
    assert "one every" in told(load_dataset(tmp_path, options=DataOptions(blank_lines="ignore")))


def test_blank_lines_that_a_clock_runs_through_change_nothing(tmp_path):
    texts = {f"{n}.csv": csv_text(np.c_[:1000, signal(1000, seed=len(n))], "ms,x,y,z") for n in ("a", "bb")}
    clean = load_dataset(write(tmp_path, texts))
    for name, text in texts.items():
        lines = [line + "\n" * (index % 50 == 0) for index, line in enumerate(text.splitlines())]
        write(tmp_path, {name: "\n".join(lines)})
    assert_same(load_dataset(tmp_path), clean)


@pytest.mark.parametrize("last", [1, 31])
def test_a_last_take_that_is_cut_off_is_left_out(tmp_path, last):
    clean = load_dataset(write(tmp_path, {"a.csv": gestures([50] * 10, 0), "b.csv": gestures([50] * 10, 50)}))
    dataset = load_dataset(write(tmp_path, {"a.csv": gestures([50] * 10 + [last], 0)}))
    assert_same(dataset, clean)
    assert "Left out: 1 recording" in told(dataset) and "a.csv, row 512" in told(dataset)


def test_gestures_of_unequal_length_are_resampled(tmp_path):
    write(tmp_path, {"a.csv": gestures(range(40, 60, 2), 0), "b.csv": gestures(range(41, 61, 2), 50)})
    dataset = load_dataset(tmp_path)
    assert dataset.resampled and len(dataset.train) + len(dataset.test) == 20
    write(tmp_path, {"one.csv": gestures([45], 0)})
    assert load_windows(tmp_path / "one.csv", Expect(59, 3, resampled=True)).x.shape == (1, 59, 3)
    with pytest.raises(InputError, match="45 samples, shorter than the window of 59"):
        load_windows(tmp_path / "one.csv", Expect(59, 3))


def test_no_window_spans_a_restart_of_the_clock(tmp_path):
    clock = np.tile(np.arange(500), 2)
    values = np.column_stack([clock, signal(1000, 1)[:, 0] + np.repeat([0, 100], 500)])
    windows = load_windows(write(tmp_path, {"a.csv": csv_text(values, "ms,x")}), Expect(64, 1))
    assert len(windows) == 14 and np.ptp(windows.x, axis=1).max() < 50


def test_edge_impulse_keeps_its_split_and_labels(tmp_path):
    spans = [
        {"startIndex": 0, "endIndex": 499, "label": "up"},
        {"startIndex": 500, "endIndex": 999, "label": "down"},
    ]
    labels = {
        "training/x.1.json": {"type": "label", "label": "up"},
        "training/x.2.json": {"type": "label", "label": "down"},
        "testing/x.3.json": {"type": "multi-label", "labels": spans},
    }
    files = {"info.labels": json.dumps({"files": [{"path": path, "label": labels[path]} for path in labels]})}
    for seed, path in enumerate(labels):
        payload = {"sensors": [{"name": name} for name in "xyz"], "values": signal(1000, seed=seed).tolist()}
        files[path] = json.dumps({"payload": payload})
    dataset = load_dataset(write(tmp_path, files), options=DataOptions(window=100, hop=100))
    assert dataset.labels == ("down", "up")
    np.testing.assert_array_equal(dataset.test.x, signal(1000, seed=2).reshape(10, 100, 3))
    assert dataset.test.y.tolist() == [1] * 5 + [0] * 5


def test_vectors_follow_the_model_s_labels_and_channels(tmp_path):
    write_logs(tmp_path, ["up_1.csv", "down_1.csv"])
    expect = Expect(100, 2, ("az", "ax"), ("up", "left", "down"))
    windows = load_windows(tmp_path, expect)
    assert windows.y.tolist() == [2] * 6 + [0] * 6
    np.testing.assert_array_equal(windows.x[6], signal(600)[:100, [2, 0]])
    assert load_windows(tmp_path / "down_1.csv", expect).y.tolist() == [2] * 6
    with pytest.raises(InputError, match="no column named gx"):
        load_windows(tmp_path, Expect(100, 1, ("gx",)))
    write_logs(tmp_path, ["spin.csv"])
    assert load_windows(tmp_path / "spin.csv", expect).y is None
    with pytest.raises(InputError, match=r"spin\.csv: the class 'spin' is not one of the model's"):
        load_windows(tmp_path, expect)


def test_a_subject_s_number_is_no_channel_without_a_header(tmp_path):
    rows = [[who, *row] for who in range(5) for row in labelled_rows(["sit", "walk"], 300, who)]
    dataset = load_dataset(write(tmp_path, {"log.txt": csv_text(rows, "")}))
    assert dataset.channel_names == ("column2", "column3", "column4")
    assert len(set(dataset.test.groups)) == 1


@pytest.mark.parametrize("column", ["sample", "ms"])
def test_gestures_in_one_file_are_told_apart_by_a_number_or_a_clock(tmp_path, column):
    rows = labelled_rows(["a"] * 5 + ["b"] * 5, run=60)
    rows = [[index // 60 if column == "sample" else index % 60, *row] for index, row in enumerate(rows)]
    dataset = load_dataset(write(tmp_path, {"log.csv": csv_text(rows, f"{column},x,y,z,gesture")}))
    assert (dataset.train.x.shape, dataset.test.x.shape) == ((8, 60, 3), (2, 60, 3))


def test_files_with_other_headers_are_not_mixed(tmp_path):
    write(write_logs(tmp_path, ["a.csv"]), {"b.csv": csv_text(signal(600), "ax,ay,gz")})
    with pytest.raises(InputError, match="ax, ay, gz"):
        load_dataset(tmp_path)
