"""One run: push a model, stream vectors, compare, time, and return the Report."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hil.costs.estimate import check_modellable
from hil.costs.forecast import forecast
from hil.data.dataset import Windows
from hil.data.vectors_file import save_vectors
from hil.engines.build import build_program, for_arch
from hil.engines.catalogue import check_engine
from hil.engines.model_program import ModelProgram
from hil.errors import HilError, InputError
from hil.files import PathLike
from hil.formats.report import Check, LayerResult, Mismatch, Outputs, Report, VectorCounts, Wait
from hil.gate.gating import Gate
from hil.gate.verdict import default_checks
from hil.graph.model import Model
from hil.passes.noise import layer_errors
from hil.printable import printable
from hil.progress import Progress, silent
from hil.targets.base import Target
from hil.targets.info import TargetInfo
from hil.verify import deadline, timing, vectors
from hil.verify.comparison import Comparison
from hil.verify.driver import Driver
from hil.verify.expected import Expected
from hil.verify.facts import model_facts
from hil.verify.proof import intact, load_proven
from hil.verify.quality import quality_of
from hil.verify.variety import outputs_vary

_ERROR_WINDOWS = 128
_PLOTTED_SCORES, _PLOTTED_FILTERS, _PLOTTED_CHANNELS = 4096, 16, 8


class Findings(NamedTuple):
    given: np.ndarray
    wanted: np.ndarray
    """Both are the `(N, outputs)` scores of all that was compared."""
    differing: list[int]
    scores: np.ndarray
    """For each of the run's windows: the device's, or the reference's if it was not streamed."""
    samples: list[float]
    times: dict[int, float]
    """The network's microseconds: all that were taken, and those on the run's windows."""


class Run:
    """`report` holds what has been found so far, even after `on` or `on_new` has raised."""

    hop: int | None = None

    def __init__(
        self,
        model: Model,
        windows: Windows | None = None,
        *,
        engine: str = "viper",
        count: int | None = None,
        seed: int = 0,
        name: str = "model",
        source: str = "given",
        save_to: PathLike | None = None,
        gate: Gate | None = None,
        expected: TargetInfo | None = None,
        freq_mhz: int | None = None,
        progress: Progress = silent,
    ) -> None:
        """`expected` stands in the report if no target answers."""
        if count is not None and count < 1:
            raise InputError(f"The count of vectors must be 1 or more, not {count}.")
        self.model, self.save_to, self.gate, self.progress = model, save_to, gate, progress
        self.windows = (
            vectors.generated(model, count, seed) if windows is None else vectors.checked(model, windows)
        )
        self._count, self._given = count, windows is not None
        self.edges = vectors.edge_cases(model)
        self.report = Report(
            engine=engine,
            target=expected or TargetInfo(kind="board"),
            model=model_facts(model, name),
            seed=seed,
            versions={"python": platform.python_version()}
            | {package: version(package) for package in ("hil", "numpy", "mpy-cross", "mpremote")},
            vectors=VectorCounts(source="generated" if windows is None else printable(source)),
            first_kernels=_first_kernels(model),
            freq_mhz=freq_mhz,
        )
        self._describe()
        if gate:
            gate.require_metric(self.report, labelled=self.windows.y is not None)

    def _describe(self) -> None:
        """Add to the report what else is known before the run."""

    def on(self, target: Target) -> Report:
        """Run on a target that stays connected."""
        return self.on_new(lambda: nullcontext(target))

    def on_new(self, connect: Callable[[], AbstractContextManager[Target]]) -> Report:
        """Connect, run and disconnect."""
        report = self.report
        try:
            with connect() as target:
                report.target, retries, events = target.info, target.retries, len(target.events)
                try:
                    self._verify(target)
                finally:
                    report.retries, report.events = target.retries - retries, target.events[events:]
        except HilError as error:
            report.add_error(printable(str(error)))
            raise
        return report

    def _verify(self, target: Target) -> None:
        report, model, progress = self.report, self.model, self.progress
        if self.gate:
            self.gate.require_setup(report.engine, target.info)
        check_engine(report.engine, target.info)
        if target.info.models_time:
            check_modellable(model)
        for_board = build_program(model, report.engine)
        program, report.module_sha256 = for_arch(for_board, target.info.arch), for_board.sha256
        driver = load_proven(target, program, progress)
        timing.warm_up(driver)

        expected = Expected.of(model, self.windows.x)
        found = self._compare(driver, expected)
        damaged, report.placement = target.inspect()
        report.add_check(intact(damaged))

        self._add_timing(driver, found.samples)
        self._add_quality(found, expected)
        report.esp32s3, report.fits, report.refusals = forecast(model, for_board, progress, self.hop)
        report.predict_us = self._wait(driver, for_board, expected, found.times)
        self._conclude(for_board, expected)
        for check in default_checks(report):
            report.add_check(check)
        if self.gate:
            self.gate.apply(report)

    def _conclude(self, for_board: ModelProgram, expected: Expected) -> None:
        model = self.model
        if self._given and model.trained and (check := outputs_vary(model, expected, self.windows.y)):
            self.report.add_check(check)

    def _compare(self, driver: Driver, expected: Expected) -> Findings:
        count = self._count
        if count is None and driver.target.info.models_time:
            count = vectors.modelled_count(self.model)
        streamed = self.windows.spread_indices(count or len(self.windows))
        counts, edges = self.report.vectors, Expected.of(self.model, np.array(list(self.edges.values())))
        names = [counts.source] * len(streamed) + list(self.edges)
        comparison = Comparison(driver, expected.take(streamed).followed_by(edges), names)
        try:
            comparison.stream(self.progress)
            comparison.call_predict([0, len(streamed) // 2, len(names) - 1], self.progress)
        finally:
            counts.count, counts.mismatches = len(comparison.scores), len(comparison.differences)
            counts.edge_cases = max(counts.count - len(streamed), 0)
            counts.predict_calls, counts.available = comparison.predict_calls, len(self.windows)
        if mismatch := comparison.first_mismatch():
            self._save(mismatch, comparison.windows[mismatch.vector])
        self._add_equality(mismatch, "vectors")
        given, scores = np.array(comparison.scores), expected.scores.copy()
        scores[streamed] = given[: len(streamed)]
        times = dict(zip(streamed.tolist(), comparison.times, strict=False))
        return Findings(
            given, comparison.wanted, list(comparison.differences), scores, comparison.times, times
        )

    def _save(self, mismatch: Mismatch, window: np.ndarray) -> None:
        if self.save_to is not None:
            path = Path(self.save_to, f"hil-mismatch-{self.model.digest[:8]}-{mismatch.vector}.npz")
            save_vectors(path, Windows(window[None]), ())
            mismatch.saved = str(path)

    def _add_equality(self, mismatch: Mismatch | None, noun: str) -> None:
        counts = self.report.vectors
        counts.first_mismatch = mismatch
        detail = f"{counts.mismatches} of {counts.count} {noun} differ. {mismatch or ''}".strip()
        self.report.add_check(Check(name="outputs equal the reference", passed=not mismatch, detail=detail))

    def _add_timing(self, driver: Driver, samples: list[float]) -> None:
        graph = self.model.quantized
        self.progress("Timing", 0, 1)
        self.report.latency_us, times = timing.latency(driver, samples), timing.layer_times(driver)
        self.progress("Timing", 1, 1)
        errors = layer_errors(self.model, self.windows.spread(_ERROR_WINDOWS).x)
        self.report.layers = [
            LayerResult(
                name=node.name,
                form=driver.program.kernels.forms[node.name],
                macs=graph.node_macs(node),
                quantization_error=errors[node.name],
                time_us=time_us,
            )
            for node, time_us in zip(graph.layers, times, strict=True)
        ]

    def _add_quality(self, found: Findings, expected: Expected) -> None:
        report, model, y = self.report, self.model, self.windows.y
        given, scores, most = found.given, found.scores, _PLOTTED_SCORES // found.given.shape[1]
        plotted = list(dict.fromkeys([*found.differing, *range(len(given))[:most]]))[:most]
        report.outputs = Outputs(
            device_scores=given[plotted].tolist(),
            reference_scores=found.wanted[plotted].tolist(),
            truth=[],
            predicted=[],
        )
        if y is not None:
            report.quality = quality_of(model, y, model.graph.scores(self.windows.x), expected.scores)
            report.quality.device = model.task.quality(model.real(scores), y)
            report.outputs.truth = y.reshape(len(y), -1)[:, 0].tolist()
            report.outputs.predicted = (
                model.task.answers(model.real(scores)).reshape(len(y), -1)[:, 0].tolist()
            )

    def _wait(
        self, driver: Driver, for_board: ModelProgram, expected: Expected, times: dict[int, float]
    ) -> Wait:
        report, cost = self.report, self.report.esp32s3[self.report.engine]
        suspects = deadline.likeliest_slow(for_board, cost, expected)
        if driver.target.info.measures:
            return deadline.measured_wait(driver, expected, suspects, times)
        budget = self.gate.max_latency_us if self.gate else None
        return deadline.modelled_wait(
            for_board,
            cost,
            expected,
            suspects,
            mhz=report.clock_mhz,
            needs_psram=report.needs_psram,
            budget_us=budget,
        )


def _first_kernels(model: Model) -> list[list[list[float]]]:
    for node in model.graph.layers:
        if node.op.kernels is not None:
            shown = node.op.kernels[:_PLOTTED_FILTERS, :, :_PLOTTED_CHANNELS]
            return shown.swapaxes(1, 2).astype(np.float64).round(5).tolist()
    return []
