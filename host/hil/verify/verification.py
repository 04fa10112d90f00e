"""One run: push a model, stream vectors, compare, time, and return the Report."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path

import numpy as np

from hil.costs.forecast import forecast
from hil.data.dataset import Windows
from hil.data.vectors_file import save_vectors
from hil.engines.build import build_program, for_arch
from hil.engines.catalogue import check_engine
from hil.errors import HilError, InputError
from hil.files import PathLike
from hil.formats.report import Check, LayerResult, Mismatch, Outputs, Report, VectorCounts
from hil.gate.gating import Gate
from hil.graph.model import Model
from hil.passes.noise import layer_errors
from hil.printable import printable
from hil.progress import Progress, silent
from hil.targets.base import Target
from hil.targets.info import TargetInfo
from hil.verify import timing, vectors
from hil.verify.comparison import Comparison
from hil.verify.facts import host_quality, model_facts
from hil.verify.proof import intact, load_proven

_ERROR_WINDOWS = 128
_PLOTTED_SCORES, _PLOTTED_FILTERS, _PLOTTED_CHANNELS = 4096, 16, 8


class Run:
    """`report` holds what has been found so far, even after `on` or `on_new` has raised."""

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
            vectors.generated(model, count, seed)
            if windows is None
            else vectors.spread(vectors.checked(model, windows), count)
        )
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
        if gate:
            gate.require_metric(self.report, labelled=self.windows.y is not None)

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
        for_board = build_program(model, report.engine)
        program, report.module_sha256 = for_arch(for_board, target.info.arch), for_board.sha256
        driver = load_proven(target, program, progress)
        timing.warm_up(driver)

        names = [report.vectors.source] * len(self.windows) + list(self.edges)
        comparison = Comparison(driver, np.concatenate([self.windows.x, list(self.edges.values())]), names)
        try:
            comparison.stream(progress)
            comparison.call_predict([0, len(self.windows) // 2, len(comparison.windows) - 1], progress)
        finally:
            counts = report.vectors
            counts.count, counts.mismatches = len(comparison.scores), len(comparison.differences)
            counts.edge_cases = max(counts.count - len(self.windows), 0)
            counts.predict_calls = comparison.predict_calls
        counts.first_mismatch = self._mismatch(comparison)
        detail = (
            f"{counts.mismatches} of {counts.count} vectors differ. {counts.first_mismatch or ''}".strip()
        )
        report.add_check(
            Check(name="outputs equal the reference", passed=not counts.mismatches, detail=detail)
        )

        damaged, report.placement = target.inspect()
        report.add_check(intact(damaged))

        progress("Timing", 0, 1)
        report.latency_us = timing.latency(driver, comparison.times)
        times = timing.layer_times(driver)
        progress("Timing", 1, 1)
        errors = layer_errors(model, vectors.spread(self.windows, _ERROR_WINDOWS).x)
        report.layers = [
            LayerResult(
                name=layer.name,
                form=program.kernels.forms[layer.name],
                macs=model.quantized.node_macs(layer),
                quantization_error=errors[layer.name],
                time_us=time_us,
            )
            for layer, time_us in zip(model.quantized.layers, times, strict=True)
        ]
        self._add_quality(comparison)
        report.esp32s3, report.fits, report.refusals = forecast(model, for_board, progress)
        if self.gate:
            self.gate.apply(report)

    def _mismatch(self, comparison: Comparison) -> Mismatch | None:
        mismatch = comparison.first_mismatch()
        if mismatch and self.save_to is not None:
            path = Path(self.save_to, f"hil-mismatch-{self.model.digest[:8]}-{mismatch.vector}.npz")
            save_vectors(path, Windows(comparison.windows[mismatch.vector][None]), ())
            mismatch.saved = str(path)
        return mismatch

    def _add_quality(self, comparison: Comparison) -> None:
        report, task, targets = self.report, self.model.task, self.windows.y
        scores = np.array(comparison.scores)
        plotted = list(dict.fromkeys([*comparison.differences, *range(len(scores))]))[
            : _PLOTTED_SCORES // scores.shape[1]
        ]
        report.outputs = Outputs(
            device_scores=scores[plotted].tolist(),
            reference_scores=comparison.wanted[plotted].tolist(),
            truth=[],
            predicted=[],
        )
        report.quality = host_quality(self.model, self.windows, comparison.wanted[: len(self.windows)])
        if report.quality and targets is not None:
            real = self.model.real(scores[: len(targets)])
            report.quality.device = task.quality(real, targets)
            report.outputs.truth = targets.reshape(len(targets), -1)[:, 0].tolist()
            report.outputs.predicted = task.answers(real).reshape(len(targets), -1)[:, 0].tolist()


def _first_kernels(model: Model) -> list[list[list[float]]]:
    for node in model.graph.layers:
        if node.op.kernels is not None:
            shown = node.op.kernels[:_PLOTTED_FILTERS, :, :_PLOTTED_CHANNELS]
            return shown.swapaxes(1, 2).astype(np.float64).round(5).tolist()
    return []
