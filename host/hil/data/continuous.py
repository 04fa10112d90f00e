"""Reads files as one unbroken signal at a model's rate, as its sensor would deliver it."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from hil.data.corpus import read_corpus
from hil.data.healthy import as_anomalies, with_healthy_classes
from hil.data.load import check_task, trained_marks
from hil.data.naming import is_column
from hil.data.options import DataOptions, Expect
from hil.data.rate import settle_rate
from hil.data.recording import Corpus, Recording
from hil.data.sound import as_heard
from hil.data.sources import list_files
from hil.data.spec import Spec
from hil.data.window import target_cap
from hil.data.wording import counted, listed
from hil.errors import InputError
from hil.files import PathLike
from hil.progress import Progress, silent

NO_CLASS = -1


@dataclass(frozen=True, eq=False)
class Signal:
    values: np.ndarray
    """Float32 `(T, C)`."""
    rate: float | None
    ends: np.ndarray
    """Where each stretch stops. Within one, neither the file nor the class changes."""
    classes: np.ndarray | None = None
    """For each stretch, an index into the model's labels, or `NO_CLASS`."""
    targets: np.ndarray | None = None
    """A regression's `(T, outputs)`, with NaN where there is none."""
    trained_on: np.ndarray | None = None
    """For each sample, whether the model may have been trained on it."""

    def first(self, count: int) -> "Signal":
        values = self.values[:count]
        kept = np.searchsorted(self.ends, len(values)) + 1
        classes, targets, trained_on = (
            None if part is None else part[:stop]
            for part, stop in ((self.classes, kept), (self.targets, count), (self.trained_on, count))
        )
        return Signal(values, self.rate, self.ends[:kept].clip(max=len(values)), classes, targets, trained_on)


def load_signal(path: PathLike, expect: Expect, options: DataOptions, progress: Progress = silent) -> Signal:
    """Several recordings are laid end to end. Where each file is of one class, the classes take turns."""
    spec = Spec(replace(options, hop=None), expect, keeps_unlabelled=True)
    with ExitStack() as open_zips:
        files, beside = list_files(Path(path), open_zips)
        corpus = read_corpus(files, beside, spec, progress)
    rate = settle_rate(corpus.recordings, spec, spec.before.rate or options.rate)
    if spec.finds_anomalies:
        corpus.recordings = as_anomalies(*with_healthy_classes(corpus, spec, training=False))
    check_task(corpus, spec)
    recordings = _taking_turns(corpus.recordings)
    marks = None if expect.seen is None else trained_marks(expect, recordings)
    recordings = as_heard(recordings, structs.replace(corpus.reading, rate=rate))
    lengths = list(map(len, recordings))
    if (files_used := len({each.source for each in recordings})) > 1 or corpus.kind == "series":
        joined = counted(len(recordings) if corpus.kind == "series" else files_used, "recording")
        spec.note("Joined", f"{joined}, end to end")
    signal = Signal(
        values=np.concatenate([each.values for each in recordings], dtype=np.float32),
        rate=rate,
        ends=np.cumsum(lengths),
        classes=_classes(recordings, corpus, spec),
        targets=_targets(recordings, target_cap(corpus, spec)) if expect.outputs else None,
        trained_on=np.concatenate(list(map(_stretched, marks, lengths))) if marks else None,
    )
    spec.log_notes()
    return signal


def _taking_turns(recordings: list[Recording]) -> list[Recording]:
    """Takes of one class in a row would be one long event, so each class is spread over the whole."""
    if len({(each.source, each.label) for each in recordings}) > len({each.source for each in recordings}):
        return recordings
    totals, so_far, places = Counter(each.label for each in recordings), Counter[str | None](), {}
    for each in recordings:
        places[each] = (so_far[each.label] + 0.5) / totals[each.label]
        so_far[each.label] += 1
    return sorted(recordings, key=places.__getitem__)


def _stretched(marks: np.ndarray, length: int) -> np.ndarray:
    return marks if len(marks) == length else marks[np.arange(length) * len(marks) // length]


def _classes(recordings: list[Recording], corpus: Corpus, spec: Spec) -> np.ndarray | None:
    names = dict.fromkeys(each.label for each in recordings if each.label is not None)
    if not (spec.classes and names):
        return None
    strays = listed(repr(name) for name in names if name not in spec.classes)
    # A folder's name that is no class may be a day or a person, and say nothing of what happens.
    if names.keys().isdisjoint(spec.classes) and not (spec.flags.label or is_column(corpus.reading.label)):
        spec.note("No labels", f"the model has no class {strays}. If nothing happens there, give --label")
        return None
    if strays:
        spec.note("Background", f"the model has no class {strays}, so any event there is a false alarm")
    indices: dict[str | None, int] = {name: index for index, name in enumerate(spec.classes)}
    return np.array([indices.get(each.label, NO_CLASS) for each in recordings])


def _targets(recordings: list[Recording], cap: float) -> np.ndarray | None:
    given = [(each.targets, len(each)) for each in recordings if each.targets is not None]
    if len(given) < len(recordings):
        return None
    targets = np.concatenate([np.broadcast_to(own, (length, own.shape[-1])) for own, length in given])
    return np.minimum(targets, cap or np.inf).astype(np.float32)


def as_signal(samples: np.ndarray, rate: float | None) -> Signal:
    """A caller's `(T, C)` samples, or `(T,)` for one channel."""
    if samples.ndim not in (1, 2) or samples.dtype.kind not in "iuf":
        raise InputError(
            f"A recording is numbers shaped (samples, channels), not {samples.dtype} shaped {samples.shape}."
        )
    values = samples[:, None] if samples.ndim == 1 else samples
    return Signal(np.ascontiguousarray(values, np.float32), rate, np.array([len(values)]))
