"""For the task `anomaly`: which of the data's classes are healthy. All the others are anomalies."""

from collections import Counter
from dataclasses import replace

from hil.data.naming import is_column
from hil.data.recording import Corpus, Recording
from hil.data.spec import ANOMALY, NORMAL, Spec
from hil.data.split import Split
from hil.data.wording import class_key, counted, in_doubt, listed
from hil.errors import InputError

_USUAL = NORMAL, "healthy"
_EVERY, _BLANK = ("all",), "unlabelled"


def with_healthy_classes(
    corpus: Corpus, spec: Spec, *, training: bool
) -> tuple[list[Recording], tuple[str, ...]]:
    """Where a column has labels, the rows that have none are a class, which counts only if it is healthy."""
    recordings, in_column = corpus.recordings, is_column(corpus.reading.label)
    expected = _BLANK in spec.before.normal or any(each.label for each in recordings)
    are_a_class = (in_column and expected) or _BLANK in (spec.flags.normal or ())
    named = [replace(each, label=_BLANK) if are_a_class and not each.label else each for each in recordings]
    healthy = _healthy_classes(named, spec, training=training)
    blank = [each for each in named if each.label == _BLANK]
    if _BLANK in healthy or not blank:
        return named, healthy
    if spec.keeps_unlabelled:
        return recordings, healthy
    spec.note("Left out", f"{counted(sum(map(len, blank)), 'row')} with no label; see --normal {_BLANK}")
    return [each for each in named if each.label != _BLANK], healthy


def _healthy_classes(recordings: list[Recording], spec: Spec, *, training: bool) -> tuple[str, ...]:
    """Those named by the flag, the model or their own names; or the only one that the training data has."""
    found = Counter(each.label for each in recordings if each.label is not None)
    trained = {each.label for each in recordings if training and not each.is_test}
    if spec.flags.normal == _EVERY:
        return tuple(label for label in found if label in trained or not training)
    given, keys = spec.flags.normal or spec.before.normal, set(map(class_key, found))
    for name in (name for name in spec.flags.normal or () if training and class_key(name) not in keys):
        raise InputError(f"--normal names {name!r}, and the data's classes are: {listed(found) or 'none'}.")
    named = (*given, *(label for label in found if class_key(label) in _USUAL))
    if not named and len(trained) == 1 and None not in trained:
        named = tuple(filter(None, trained - {ANOMALY}))
    if keys == {ANOMALY, _BLANK} and not named:
        return (_BLANK,)
    if named or keys <= {ANOMALY}:
        return tuple(dict.fromkeys(named))
    choices = {label: counted(count, "recording") for label, count in found.most_common(8)}
    doubt = "The data has classes, and their names don't say which are healthy"
    raise InputError(in_doubt(doubt, "--normal", choices | {"all": "every one of them"}))


def as_anomalies(recordings: list[Recording], healthy: tuple[str, ...]) -> list[Recording]:
    keys = {*map(class_key, healthy), *_USUAL}
    return [
        replace(each, label=NORMAL if class_key(each.label) in keys else ANOMALY) if each.label else each
        for each in recordings
    ]


def train_on_healthy(split: Split, healthy: tuple[str, ...], is_own: bool, spec: Spec) -> None:
    """Every anomaly is tested, unless the data has a test set of its own."""
    train, split.test = as_anomalies(split.train, healthy), as_anomalies(split.test, healthy)
    split.train, faulty = ([each for each in train if each.label == label] for label in (NORMAL, ANOMALY))
    if not split.train:
        raise InputError("The training data has no healthy recording. Add some, or name them with --normal.")
    if faulty and is_own:
        spec.note("Left out", f"{counted(len(faulty), 'training recording')} of classes that are not healthy")
    split.test += [] if is_own else faulty
    spec.note("Healthy", listed(healthy) or "all of the training data")
