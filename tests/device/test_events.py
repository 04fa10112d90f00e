"""An event is known, confident, held, and not repeated."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.device.events import Events

LABELS = "Idle", "a", "b"


def events(said, labels=LABELS, **settings):
    """A letter is a sure prediction, a capital an unsure one, and `?` a sure `a` on unknown input.

    `.` is the first class, and a space is a push that completed nothing.
    """
    now = {}
    model = {
        "labels": labels,
        "probabilities": lambda: [now["chance"]] * 3,
        "novelty": lambda: now["novelty"],
    }
    detector, found = Events(**settings, model=model), ""
    for letter in said:
        now.update(chance=0.6 if letter.isupper() else 0.95, novelty=1.01 if letter == "?" else 1.0)
        event = detector.update({" ": None, ".": 0, "a": 1, "?": 1, "b": 2}[letter.lower()])
        found += "-" if event is None else ".ab"[event]
    return found


@pytest.mark.parametrize(
    ("said", "wanted"),
    [
        ("..aaaa..", "---a----"),
        ("a.a.abab", "--------"),
        ("a  a a", "---a--"),
        ("AAAaAa", "------"),
        ("????aa", "-----a"),
        ("aabbaa", "-a-b-a"),
        ("aa...aa.aa", "-a--------"),
        ("aa....aa", "-a-----a"),
        ("aa????aa", "-a-----a"),
        ("aa.b.baa", "-a-----a"),
    ],
)
def test_the_defaults(said, wanted):
    assert events(said) == wanted


def test_each_setting():
    assert events("..aabb", background=()) == "-.-a-b"
    assert events("..aabb", background="a") == "-.---b"
    assert events("AA", confidence=0.6) == "-a"
    assert events("aaab", hold=3) == "--a-"
    assert events("a.a", hold=1, release=1) == "a-a"


def test_neither_novelty_nor_doubt_vetoes_an_anomaly():
    assert events("..??....AA", labels=("normal", "anomaly")) == "---a-----a"


@pytest.mark.parametrize(
    "settings", [{"background": "idle"}, {"confidence": 80}, {"hold": 0}, {"release": 0}]
)
def test_a_wrong_setting_is_refused(settings):
    with pytest.raises(ValueError, match="must be"):
        events("", **settings)


def test_the_background_costs_no_probabilities():
    detector = Events(model={"labels": LABELS, "probabilities": None, "novelty": None})
    assert [detector.update(answer) for answer in (None, 0, 0, 0)] == [None] * 4


@given(st.text(".abA?", max_size=60), st.integers(1, 4), st.integers(1, 4))
def test_every_held_run_gives_an_event_unless_it_repeats_one(said, hold, release):
    wanted, last = "", None
    for at, letter in enumerate(said):
        held = letter in "ab" and said[: at + 1].endswith(letter * hold)
        since = said[last:at] if last is not None and said[last] == letter else None
        fresh = since is None or max(map(len, since.split(letter))) >= release
        last, wanted = (at, wanted + letter) if held and fresh else (last, wanted + "-")
    assert events(said, hold=hold, release=release) == wanted
