"""The validation parts of a search, and the networks that it chooses from."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.data.dataset import ORIGIN, Windows
from hil.train.default_network import choose_config, is_small
from hil.train.families import families
from hil.train.folds import validation_folds

LENGTH = 8


def cut(recordings, hop):
    """From each recording's class, group and count of windows. No sample's value occurs twice."""
    rows = [
        (label, group, f"file{file}", index * hop, 10_000 * file + index * hop + np.arange(LENGTH))
        for file, (label, group, count) in enumerate(recordings)
        for index in range(count)
    ]
    y, groups, places, starts, x = zip(*rows, strict=True)
    origins = np.array(list(zip(places, starts, strict=True)), ORIGIN)
    return Windows(np.float32(x)[:, :, None], np.array(y), np.array(groups), origins)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 6), st.integers(1, 40)), min_size=1, max_size=12),
    st.integers(1, LENGTH),
)
def test_no_sample_or_group_is_on_both_sides(recordings, hop):
    train = cut(recordings, hop)
    several = [label for label in set(train.y) if len(set(train.groups[train.y == label])) > 1]
    for fitting, judging in validation_folds(train, seed=0):
        assert not set(fitting.x.ravel()) & set(judging.x.ravel())
        assert set(judging.y) <= set(fitting.y) == set(train.y)
        for label in several:
            assert not set(fitting.groups[fitting.y == label]) & set(judging.groups[judging.y == label])


def test_the_only_recording_of_a_class_is_divided_in_time():
    (fitting, judging), *_ = validation_folds(cut([(0, 0, 500), (1, 1, 500)], hop=2), seed=0)
    assert (np.bincount(fitting.y).tolist(), np.bincount(judging.y).tolist()) == ([397, 397], [100, 100])


def test_people_who_did_every_class_are_held_out_whole():
    train = cut([(label, person, 100) for person in range(5) for label in range(3)], hop=4)
    (fitting, judging), *_ = validation_folds(train, seed=0)
    assert (len(set(fitting.groups)), len(set(judging.groups)), len(judging)) == (4, 1, 300)


def test_few_windows_give_several_folds_and_the_fewest_none():
    x = np.arange(20, dtype=np.float32).reshape(-1, 1, 1)
    judged = [fold.judging.x.ravel() for fold in validation_folds(Windows(x, np.arange(20) % 2), seed=0)]
    assert (len(judged), len(set(np.concatenate(judged)))) == (3, 12)
    assert validation_folds(Windows(x[:2], np.arange(2)), seed=0) == []


@settings(max_examples=12)
@given(st.integers(1, 3000), st.integers(1, 12), st.sampled_from(["num_classes", "outputs"]), st.booleans())
def test_families_suit_the_data_and_grow(length, channels, head, continuous):
    default = choose_config(continuous=continuous, signal_length=length, in_channels=channels, **{head: 3})
    found = families(default, keep_front_end=False, rate=None)
    assert found[0].configs[-1] == default and len(found) > 3
    assert any(family.configs[0].front_end for family in found) == (length >= 256)
    for _, configs in found:
        assert [each.macs for each in configs] == sorted(each.macs for each in configs)
        for each in configs:
            assert is_small(each) and (each.input_shape, each.dense_units) == (default.input_shape, (3,))
            assert default.paddings[0] or not any(each.paddings)


def test_a_front_end_that_the_user_chose_is_kept():
    default = choose_config(signal_length=8000, num_classes=3, frontend="mel", sample_rate=8000)
    kept, varied = (
        {family.configs[0].front_end for family in families(default, keep_front_end=keep, rate=8000)}
        for keep in (True, False)
    )
    assert kept == {default.front_end} and len(varied) == 4
