"""One run: push a model, stream vectors, compare, time, and return the Report."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path

import numpy as np

from hil.data.dataset import Windows
from hil.data.vectors_file import save_vectors
from hil.engines.build import build_program, for_arch
from hil.errors import CheckError, DeviceError, InputError
from hil.files import PathLike
from hil.harness import timing, vectors
from hil.harness.comparison import Comparison
from hil.harness.facts import host_quality, model_facts
from hil.harness.proof import intact, load_proven
from hil.harness.refusal import check_engine
from hil.harness.results import Check, LayerResult, Mismatch, Outputs, Report, VectorCounts
from hil.harness.summary import forecast
from hil.model.graph import Conv
from hil.model.quality import answers, quality
from hil.progress import Progress, silent
from hil.quant.model import Model
from hil.quant.noise import layer_errors
from hil.targets.base import Target, TargetInfo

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
        progress: Progress = silent,
    ) -> None:
        if count is not None and count < 1:
            raise InputError(f"The count of vectors must be 1 or more, not {count}.")
        self.model, self.save_to, self.progress = model, save_to, progress
        self.windows = (
            vectors.generated(model, count, seed)
            if windows is None
            else vectors.spread(vectors.checked(model, windows), count)
        )
        self.edges = vectors.edge_cases(model)
        self.report = Report(
            engine=engine,
            target=TargetInfo(kind="board"),
            model=model_facts(model, name),
            seed=seed,
            versions={"python": platform.python_version()}
            | {package: version(package) for package in ("hil", "numpy", "mpy-cross", "mpremote")},
            vectors=VectorCounts(source="generated" if windows is None else source),
            first_kernels=_first_kernels(model),
        )

    def on(self, target: Target) -> Report:
        """Run on a target that stays connected."""
        return self.on_new(target.info, lambda: nullcontext(target))

    def on_new(self, expected: TargetInfo, connect: Callable[[], AbstractContextManager[Target]]) -> Report:
        """Connect, run and disconnect. `expected` stands in the report if no target answers."""
        report = self.report
        report.target = expected
        try:
            with connect() as target:
                report.target, retries, events = target.info, target.retries, len(target.events)
                try:
                    self._verify(target)
                finally:
                    report.retries, report.events = target.retries - retries, target.events[events:]
        except (DeviceError, CheckError) as error:
            report.add_error(str(error))
            raise
        return report

    def _verify(self, target: Target) -> None:
        report, model, progress = self.report, self.model, self.progress
        check_engine(report.engine, target.info)
        for_board = build_program(model, report.engine)
        program, report.module_sha256 = for_arch(for_board, target.info.arch), for_board.sha256
        load_proven(target, program, progress)
        timing.warm_up(target, program)

        comparison = Comparison(target, program, np.concatenate([self.windows.x, list(self.edges.values())]))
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
        report.latency_us = timing.latency(target, program, comparison.times)
        times = timing.layer_times(target, program)
        progress("Timing", 1, 1)
        errors = layer_errors(model, vectors.spread(self.windows, _ERROR_WINDOWS).x)
        report.layers = [
            LayerResult(
                name=layer.name,
                form=program.kernels.forms[layer.name],
                macs=int(model.quantized.layer_macs(layer)),
                quantization_error=errors[layer.name],
                time_us=time_us,
            )
            for layer, time_us in zip(model.quantized.layers, times, strict=True)
        ]
        self._add_quality(comparison)
        report.esp32s3, report.fits = forecast(model, for_board, progress)

    def _mismatch(self, comparison: Comparison) -> Mismatch | None:
        if not (first := comparison.first_mismatch()):
            return None
        index, found = first
        edge = index - len(self.windows)
        name = list(self.edges)[edge] if edge >= 0 else self.report.vectors.source
        window = comparison.windows[index]
        mismatch = Mismatch(vector=index, name=name, signal=window.T.tolist(), **found._asdict())
        if self.save_to is not None:
            path = Path(self.save_to, f"hil-mismatch-{self.model.digest[:8]}-{index}.npz")
            save_vectors(path, Windows(window[None]), ())
            mismatch.saved = str(path)
        return mismatch

    def _add_quality(self, comparison: Comparison) -> None:
        report, graph, targets = self.report, self.model.graph, self.windows.y
        scores = np.array(comparison.scores)
        plotted = list(dict.fromkeys([*comparison.differences, *range(len(scores))]))[
            : _PLOTTED_SCORES // graph.outputs
        ]
        report.outputs = Outputs(
            device_scores=scores[plotted].tolist(),
            reference_scores=comparison.wanted[plotted].tolist(),
            truth=[],
            predicted=[],
        )
        report.quality = host_quality(self.model, self.windows)
        if report.quality and targets is not None:
            real = self.model.real(scores[: len(targets)])
            report.quality.device = quality(graph, real, targets)
            report.outputs.truth = targets.reshape(len(targets), -1)[:, 0].tolist()
            report.outputs.predicted = answers(graph, real).reshape(len(targets), -1)[:, 0].tolist()


def _first_kernels(model: Model) -> list[list[list[float]]]:
    for layer in model.graph.layers:
        if isinstance(layer, Conv):
            shown = layer.weight[:_PLOTTED_FILTERS, :, :_PLOTTED_CHANNELS]
            return shown.swapaxes(1, 2).astype(np.float64).round(5).tolist()
    return []
