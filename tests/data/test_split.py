"""What is held out: whole groups, and the same recordings when files are added."""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from hil.data import window as windowing
from hil.data.load import load_dataset, load_windows
from hil.data.options import NO_MODEL, DataOptions
from hil.errors import InputError
from support.recordings import (
    assert_same,
    csv_text,
    flags,
    labelled_rows,
    model_of,
    offers,
    samples,
    signal,
    told,
    write,
    write_logs,
)


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(200, 900), min_size=1, max_size=4), min_size=2, max_size=3),
    st.integers(8, 60),
    st.integers(1, 70),
)
def test_sides_and_groups_share_no_sample(tmp_path_factory, classes, window, hop):
    folder = tmp_path_factory.mktemp("split")
    recordings = {}
    for label, lengths in zip("abc", classes, strict=False):
        for index, length in enumerate(lengths):
            recordings[label, index] = signal(length, seed=len(recordings))
            np.save(folder / f"{label}_{index}.npy", recordings[label, index])
    dataset = load_dataset(folder, options=DataOptions(window=window, hop=hop))
    train, test = samples(dataset.train), samples(dataset.test)
    assert not train & test
    assert set(dataset.train.y) == set(dataset.test.y) == set(range(len(classes)))
    groups = [
        samples(dataset.train.take(dataset.train.groups == group)) for group in set(dataset.train.groups)
    ]
    assert sum(map(len, groups)) == len(train)
    for (label, _), values in recordings.items():
        trained, tested = (
            [i for i, row in enumerate(values) if row.tobytes() in side] for side in (train, test)
        )
        if trained and tested:
            assert len(classes["abc".index(label)]) == 1
            assert min(tested) - max(trained) > window


def test_the_split_is_the_same_wherever_the_files_lie(tmp_path):
    names = [f"{label}/{index}.csv" for label in "ab" for index in range(6)]
    assert_same(*(load_dataset(write_logs(tmp_path / place, names)) for place in ("test", "train_2")))


@pytest.mark.parametrize(
    ("column", "names"), [("subject", range(5)), ("worn by", ["ann", "bob", "cy", "dee", "ed"])]
)
def test_a_subject_stays_on_one_side(tmp_path, column, names):
    rows = [[names[who], *row] for who in range(5) for row in labelled_rows(["sit", "walk"] * 2, 150, who)]
    assert_one_is_held_out(
        load_dataset(write(tmp_path, {"log.csv": csv_text(rows, f"{column},x,y,z,label")}))
    )


def assert_one_is_held_out(dataset):
    subjects = [{row.tobytes() for row in signal(600, seed=who)} for who in range(5)]
    assert sum(bool(own & samples(dataset.test)) for own in subjects) == 1
    assert not any(own & samples(dataset.test) and own & samples(dataset.train) for own in subjects)


def write_visits(folder, path, header, cells):
    """Five people, each of whom sits and walks on two visits. `cells` go before each sample."""
    files = {}
    for who, name in enumerate(["ann", "bob", "cy", "dee", "ed"]):
        for index, (*values, label) in enumerate(labelled_rows(["sit", "walk"] * 2, 150, who)):
            facts = {"name": name, "label": label, "visit": index // 300, "take": 2 * who + index // 300}
            rows = files.setdefault(path.format(**facts), [])
            rows.append([cells.format(who=who, kind=len(label), **facts), *values])
    return write(folder, {name: csv_text(rows, f"{header},x,y,z") for name, rows in files.items()})


@pytest.mark.parametrize(
    ("path", "header", "cells"),
    [
        ("log.csv", "session,subject,label", "{take},{who},{label}"),
        ("log.csv", "trial_id,cow_id,label", "{take},{who},{label}"),
        ("log.csv", "device,subject,label", "7,{who},{label}"),
        ("log.csv", "group,subject,label", "{kind},{who},{label}"),
        ("log.csv", "id,worn by,label", "{take},{name},{label}"),
        ("{label}/take{take}.csv", "worn by", "{name}"),
        ("{label}/take{take}.csv", "volunteer", "{who}"),
        ("{label}/{name}_{visit}.csv", "session", "{take}"),
    ],
)
def test_people_stay_on_one_side_whatever_other_column_comes_first(tmp_path, path, header, cells):
    assert_one_is_held_out(load_dataset(write_visits(tmp_path, path, header, cells)))


def test_columns_that_cut_across_each_other_are_a_question_only_for_a_split(tmp_path):
    found = offers(write_visits(tmp_path, "log.csv", "day,subject,label", "{visit},{who},{label}"))
    assert list(found) == ["--group day", "--group subject", "--group none"]
    assert_one_is_held_out(found["--group subject"]())
    assert len(load_windows(tmp_path, options=flags("--window 150"))) == 20


@pytest.mark.parametrize(("column", "form"), [("subject", "{}"), ("worn by", "no{}")])
def test_the_subject_of_a_window_a_row_outranks_its_id(tmp_path, column, form):
    rows = [
        [4 * who + take, form.format(who), ["sit", "walk"][take % 2], *values]
        for who in range(5)
        for take, values in enumerate(signal(4, 24, who).tolist())
    ]
    header = ",".join(["id", column, "label", *(f"t{index}" for index in range(24))])
    assert "held out 1 of 5 groups" in told(load_dataset(write(tmp_path, {"a.csv": csv_text(rows, header)})))


def test_a_copied_file_stays_with_its_original(tmp_path):
    for seed, name in enumerate(f"{label}/{index}" for label in "ab" for index in range(4)):
        write(tmp_path, {f"{name}{copy}.csv": csv_text(signal(600, seed=seed)) for copy in ("", " (1)")})
    dataset = load_dataset(tmp_path)
    assert not samples(dataset.train) & samples(dataset.test)


@pytest.mark.parametrize("recordings", [2, 8])
@pytest.mark.parametrize("hop", [5, 16])
def test_windows_that_were_saved_overlapping_do_not_leak(tmp_path, recordings, hop):
    cuts = [sliding_window_view(signal(1000, seed=seed), 32, axis=0)[::hop] for seed in range(recordings)]
    x, y = np.concatenate(cuts), np.repeat(np.arange(recordings) % 2, len(cuts[0]))
    order = np.random.default_rng(0).permutation(len(x))
    np.savez(tmp_path / "a.npz", x=x[order], y=y[order])
    dataset = load_dataset(tmp_path / "a.npz")
    assert not samples(dataset.train) & samples(dataset.test)
    assert set(dataset.test.y) == {0, 1} and len(dataset.train) > len(x) / 2


def test_a_class_that_can_t_be_on_both_sides_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=signal(11, 20), y=[0] * 5 + [1] * 5 + [2])
    with pytest.raises(InputError, match="row 11 is the only recording of the class '2'"):
        load_dataset(tmp_path / "a.npz")
    with pytest.raises(InputError, match="give --window 120"):
        load_dataset(write_logs(tmp_path / "logs", ["a.csv", "b.csv"]), options=DataOptions(window=250))


def test_test_files_inside_the_training_folder_are_not_trained_on(tmp_path):
    write_logs(tmp_path, ["a_1.csv", "b_1.csv", "later/a_2.csv", "later/b_2.csv"])
    dataset = load_dataset(tmp_path, test=tmp_path / "later")
    assert dataset.labels == ("a", "b") and not samples(dataset.train) & samples(dataset.test)
    with pytest.raises(InputError, match="both the training and the test"):
        load_dataset(tmp_path, test=tmp_path)


def test_overlap_is_bounded(tmp_path, monkeypatch):
    for seed, name in enumerate("ab"):
        np.save(tmp_path / f"{name}.npy", signal(1_000_000, 1, seed))
    dataset = load_dataset(tmp_path)
    assert dataset.train.x.size + dataset.test.x.size <= 2_000_000
    monkeypatch.setattr(windowing, "MAX_BYTES", 1 << 30)
    with pytest.raises(InputError, match="larger --hop"):
        load_dataset(tmp_path, options=DataOptions(hop=1))


PEOPLE = ["ann", "bob", "cy", "dee", "ed", "flo"]


def save(folder, names):
    """Writes a recording for each name, and returns the name of each by its first sample."""
    firsts = {}
    for name in names:
        values = signal(100, seed=zlib.crc32(name.encode()))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{name}.npy", values)
        firsts[values[0].tobytes()] = name
    return firsts


def sides(dataset, firsts):
    return [{firsts[row] for row in samples(side) & firsts.keys()} for side in (dataset.train, dataset.test)]


@pytest.mark.parametrize(
    "form",
    [
        "{label}/{who}_{take}",
        "{label}/{take}_{who}",
        "{label}/{label}_take{take}_{who}",
        "subject{number}/{label}_{take}",
        "{label}_subject_{number}_{take}",
        "{label}/2024-03-1{number}_10-0{take}-00",
        "2024-03-1{number}/{label}/{take}",
        "{label}/{who}{take}",
        "{label}/{who}{title}{take}",
        "{label}/{slow}{who}_{take}",
        "{label}/{who}_{take}_{slow}",
        "{label}/motor{number}_{take}",
        "{label}/rec_2024-03-1{number}_10-0{take}-00_{take}",
    ],
)
def test_a_name_that_recurs_across_classes_stays_on_one_side(tmp_path, form):
    owners = {
        form.format(
            label=label, title=label.title(), who=who, number=number, take=take, slow="slow_" * (take == 3)
        ): who
        for label in ("sit", "walk")
        for number, who in enumerate(PEOPLE)
        for take in range(4)
    }
    firsts = save(tmp_path, owners)
    trained, tested = ({owners[name] for name in side} for side in sides(load_dataset(tmp_path), firsts))
    assert tested and len(trained) + len(tested) == len(PEOPLE)


@pytest.mark.parametrize(
    ("one", "other"), [(("left", "right"), PEOPLE), ("123", "ABCDE"), ("12", (71, 72, 73))]
)
def test_two_names_that_cut_across_each_other_are_a_question(tmp_path, one, other):
    firsts = save(tmp_path, [f"{label}/{a}_{b}" for label in ("sit", "walk") for a in one for b in other])
    found = offers(tmp_path)
    assert list(found) == ["--group file:1", "--group file:2", "--group none"]
    for at in (0, 1):
        split = sides(found[f"--group file:{at + 1}"](), firsts)
        trained, tested = ({name.split("/")[1].split("_")[at] for name in side} for side in split)
        assert tested and not trained & tested


def test_people_of_one_class_each_stay_on_one_side(tmp_path):
    names = [f"{'ab'[at % 2]}/{who}_{take}" for at, who in enumerate(PEOPLE) for take in (1, 2, 3)]
    firsts = save(tmp_path, names)
    trained, tested = ({name[:-2] for name in side} for side in sides(load_dataset(tmp_path), firsts))
    assert tested and not trained & tested


def test_people_stay_on_one_side_in_a_regression(tmp_path):
    names = [f"{who}_{take}.csv" for who in PEOPLE for take in (1, 2)]
    dataset = load_dataset(write_logs(tmp_path, names), options=flags("--label az"))
    assert "of 6 groups" in told(dataset) and len({*dataset.train.groups}) + len({*dataset.test.groups}) == 6


def test_a_second_person_moves_none_of_the_first_one_s_takes(tmp_path):
    firsts = save(tmp_path, [f"{label}/ann_{take}" for label in "ab" for take in range(1, 6)])
    before = load_dataset(tmp_path)
    added = save(tmp_path, [f"{label}/bob_{take}" for label in "ab" for take in range(1, 6)])
    after = load_dataset(tmp_path, earlier=model_of(before))
    assert sides(after, firsts) == sides(before, firsts)
    assert sorted(map(len, sides(after, added))) == [0, 10]


def test_the_name_that_keeps_another_together_decides(tmp_path):
    names = [f"{c}/{who}_site{at // 2}_{n}" for c in "ab" for at, who in enumerate(PEOPLE) for n in (1, 2)]
    firsts = save(tmp_path, names)
    assert {name.split("_")[1] for name in sides(load_dataset(tmp_path), firsts)[1]} == {"site2"}


def test_the_group_flag_overrides_the_names(tmp_path):
    names = [
        f"{label}/{who}_{at}_{n}" for label in "ab" for who in PEOPLE for at in ("in", "out") for n in (1, 2)
    ]
    firsts = save(tmp_path, names)
    trained, tested = sides(load_dataset(tmp_path, options=flags("--group file:2")), firsts)
    assert len({name.split("_")[1] for name in tested}) == len({name.split("_")[1] for name in trained}) == 1
    tested = sides(load_dataset(tmp_path, options=flags("--group none")), firsts)[1]
    assert tested == {name for name in names if name.endswith("2")}
    with pytest.raises(InputError, match="the class 'a' can't be both"):
        load_dataset(tmp_path, options=flags("--group folder:1"))


def test_the_group_flag_takes_a_column_and_checks_a_given_split(tmp_path):
    rows = [[site, *row] for site in range(4) for row in labelled_rows(["sit", "walk"] * 2, 300, site)]
    write(tmp_path, {"log.csv": csv_text(rows, "site,ax,ay,az,label")})
    assert "held out 1 of 4 groups: 2" in told(load_dataset(tmp_path, options=flags("--group site")))
    save(tmp_path / "set", [f"{side}/{c}/ann_{side}" for side in ("train", "test") for c in "ab"])
    with pytest.raises(InputError, match="groups of the training data: ann"):
        load_dataset(tmp_path / "set", options=flags("--group file:1"))


@settings(max_examples=30)
@given(
    st.integers(2, 12),
    st.sets(st.tuples(st.sampled_from("abc"), st.integers(13, 60)), min_size=1, max_size=4),
    st.sampled_from(["{}/{}", "{}/take{}", "{0}/{0}_{1:02}_left"]),
)
def test_further_takes_move_no_recording(tmp_path_factory, count, added, form):
    folder = tmp_path_factory.mktemp("takes")
    firsts = save(folder, [form.format(label, take + 1) for label in "abc" for take in range(count)])
    options = DataOptions(window=20)
    before = sides(load_dataset(folder, options=options), firsts)
    save(folder, [form.format(*each) for each in added])
    after = sides(load_dataset(folder, options=options), firsts)
    assert after == before


@settings(max_examples=20)
@given(st.integers(0, 10_000))
@pytest.mark.slow
def test_files_of_any_name_move_none_of_a_larger_set(tmp_path_factory, seed):
    folder, rng = tmp_path_factory.mktemp("names"), np.random.default_rng(seed)
    names = [f"{'ab'[at % 2]}/x{rng.bytes(4).hex()}y" for at in range(120)]
    firsts = save(folder, names[:80])
    before = load_dataset(folder)
    save(folder, names[80:])
    assert sides(load_dataset(folder), firsts) == sides(before, firsts)


@settings(max_examples=60)
@given(
    st.lists(
        st.sets(st.tuples(st.sampled_from("ab"), st.sampled_from(PEOPLE), st.integers(1, 3)), max_size=5),
        min_size=2,
        max_size=3,
    ),
    st.booleans(),
)
@pytest.mark.slow
def test_retraining_moves_no_sample_whatever_is_added(tmp_path_factory, batches, recurring):
    folder, earlier, trained, tested = tmp_path_factory.mktemp("again"), NO_MODEL, set(), set()
    for batch in [{("a", "ann", 1), ("b", "ann", 1)}, *batches]:
        save(folder, [f"{label}/{who}{'' if recurring else label}_{take}" for label, who, take in batch])
        dataset = load_dataset(folder, options=DataOptions(window=10, hop=1), earlier=earlier)
        assert not samples(dataset.train) & tested and not samples(dataset.test) & trained
        assert set(dataset.train.y) == set(dataset.test.y) == {0, 1}
        earlier, trained, tested = model_of(dataset), samples(dataset.train), samples(dataset.test)


@pytest.mark.parametrize("key", ["groups", "subject_ids", "Users", "patient_id"])
def test_an_array_of_people_is_found_as_a_column_is(tmp_path, key):
    arrays = {"x": signal(3000).reshape(100, 30, 3), "y": np.arange(100) % 2, key: np.arange(100) // 20}
    np.savez(tmp_path / "a.npz", session=np.arange(100) // 4, **arrays)
    assert "held out 1 of 5 groups" in told(load_dataset(tmp_path))
    assert "of 25 groups" in told(load_dataset(tmp_path, options=flags("--group session")))
    np.savez(tmp_path / "a.npz", x=arrays["x"], y=arrays["y"])
    with pytest.raises(InputError, match="has no session for --group"):
        load_dataset(tmp_path, options=flags("--group session"))
