"""Where the files allow two readings, each is offered. Nothing is dropped for how it looks."""

import json

import numpy as np
import pytest

from hil.data.load import load_dataset, load_windows
from support.recordings import csv_text, flags, model_of, offers, signal, told, write, write_logs


@pytest.mark.parametrize(
    ("names", "readings"),
    [
        ("good wear1 wear2", ["good wear", "good wear1 wear2"]),
        ("good wear_1 wear_2", ["good wear", "good wear_1 wear_2"]),
        (
            "fan_1_new fan_1_worn saw_1_new saw_1_worn",
            ["fan saw", "new worn", "fan_new fan_worn saw_new saw_worn"],
        ),
        ("sit_ann sit_bob run_ann run_bob", ["run sit", "ann bob"]),
        ("gear/low/a gear/high/a belt/low/a belt/high/a", ["belt gear", "high low"]),
        ("0_ann_0 0_ann_1 1_ann_0 1_ann_1 0_bob_0 0_bob_1 1_bob_0 1_bob_1", ["0 1", "ann bob"]),
        ("class_0_a class_1_a", ["0 1"]),
    ],
)
def test_each_reading_of_the_names_is_offered(tmp_path, names, readings):
    write_logs(tmp_path, [f"{name}.csv" for name in names.split()])
    loaded = (load_dataset(tmp_path, options=flags(f"{flag} --group none")) for flag in offers(tmp_path))
    assert {" ".join(dataset.labels) for dataset in loaded} >= set(readings)


def test_a_setpoint_beside_class_folders_is_a_question(tmp_path):
    for seed, name in enumerate(("dry", "wet")):
        values = np.c_[signal(900, seed=seed), np.repeat([10, 20, 30], 300)]
        write(tmp_path, {f"{name}/1.csv": csv_text(values, "x,y,z,Target")})
    found = {flag: load().labels for flag, load in offers(tmp_path).items()}
    assert found == {"--label folder:1": ("dry", "wet"), "--label Target": ("10", "20", "30")}


def test_many_numbered_columns_are_a_question_unless_a_clock_answers_it(tmp_path):
    names = ",".join(f"cell{index}" for index in range(40))
    write(tmp_path, {f"{n}.csv": csv_text(signal(600, 40, len(n)), names) for n in ("on", "off")})
    shapes = {flag: load().train.x.shape[2] for flag, load in offers(tmp_path).items()}
    assert shapes == {"--rows samples": 40, "--rows series": 1}
    for name in ("on", "off"):
        write(tmp_path, {f"{name}.csv": csv_text(np.c_[:600, signal(600, 40, len(name))], f"ms,{names}")})
    assert load_dataset(tmp_path).train.x.shape[2] == 40


def test_no_varying_channel_is_dropped_for_its_level_its_trend_or_a_word_of_its_name(tmp_path):
    header = "ax,ay,az,pressure,loop_current,battery_temp_rise,odometer,signal_min"
    for seed, name in enumerate(("up", "down")):
        slow = 90_000 + signal(600, 3, seed + 2) / 10
        odometer = np.abs(signal(600, 1, seed)).cumsum()
        write(
            tmp_path,
            {f"{name}.csv": csv_text(np.c_[signal(600, seed=seed), slow, odometer, -odometer], header)},
        )
    assert load_dataset(tmp_path).channel_names == tuple(header.split(","))


def test_letter_case_is_treated_alike_in_every_format(tmp_path):
    x, y = (
        signal(40 * 24, 1).reshape(40, 24),
        ["Walk", "run", "walk", "RUN", "walk", "run", "walk", "run"] * 5,
    )
    np.savez(tmp_path / "a.npz", x=x[..., None], y=y)
    rows = [(",".join(map(str, values)), label) for values, label in zip(x, y, strict=True)]
    write(tmp_path, {"b.ts": "@classLabel true\n@data\n" + "".join(f"{a}:{b}\n" for a, b in rows)})
    write(tmp_path, {"c.csv": "".join(f"{a},{b}\n" for a, b in rows)})
    write_logs(tmp_path / "d", [f"{label}_{at}.csv" for at, label in enumerate(y[:8])])
    for name in ("a.npz", "b.ts", "c.csv", "d"):
        assert load_dataset(tmp_path / name).labels == ("run", "walk")


def test_an_edge_impulse_test_sample_of_no_class_is_left_out(tmp_path):
    for seed, (side, labels) in enumerate({"training": "up down", "testing": "up down untitled"}.items()):
        entries = [
            {"path": f"s{at}.json", "label": {"label": name}} for at, name in enumerate(labels.split())
        ]
        write(tmp_path / side, {"info.labels": json.dumps({"files": entries})})
        for at, entry in enumerate(entries):
            values = signal(700, 1, 10 * seed + at)[:, 0].tolist()
            payload = {"interval_ms": 8, "sensors": [{"name": "x"}], "values": values}
            write(tmp_path / side, {entry["path"]: json.dumps({"payload": payload})})
    dataset = load_dataset(tmp_path)
    assert (dataset.labels, dataset.reading.rate) == (("down", "up"), 125)
    assert "testing/s2.json (untitled)" in told(dataset)
    np.testing.assert_array_equal(load_windows(tmp_path, model_of(dataset)).x, dataset.test.x)


def test_classes_at_both_ends_of_a_window_s_row_are_a_question(tmp_path):
    table = np.c_[np.arange(40) % 5, signal(40, 200), np.arange(40) % 2 + 7]
    found = offers(write(tmp_path, {"a.csv": csv_text(table, "")}))
    assert [load().labels for load in found.values()] == [tuple("01234"), ("7", "8")]
    write(tmp_path, {"a.csv": csv_text(table, ",".join(["subject", *map("t{}".format, range(200)), "kind"]))})
    assert load_dataset(tmp_path).labels == ("7", "8")


def test_an_array_is_no_label_for_its_length_alone(tmp_path):
    for name in ("up", "down"):
        np.savez(tmp_path / name, x=signal(320, seed=len(name)).reshape(10, 32, 3), start=np.arange(10) * 32)
    assert load_dataset(tmp_path).labels == ("down", "up")
    np.savez(tmp_path / "up", x=signal(320).reshape(10, 32, 3), gesture=["a", "b"] * 5)
    assert load_dataset(tmp_path / "up.npz").labels == ("a", "b")
