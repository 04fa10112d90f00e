"""What the `hil_target` fixture gives a test."""

import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, overload

import numpy as np
import pytest
from numpy.typing import ArrayLike

from hil.api.models import load_model
from hil.api.prepare import prepare
from hil.choices import DEFAULT_MHZ
from hil.costs.estimate import estimate
from hil.costs.room import fit
from hil.engines.build import build_program, for_arch
from hil.engines.catalogue import engine_refusal
from hil.engines.model_program import ModelProgram
from hil.errors import DeviceError, HilError, InputError
from hil.files import PathLike
from hil.formats.report import Report
from hil.gate import speed
from hil.gate.gating import Gate, budget_check
from hil.gate.limits import parse_latency
from hil.graph.axes import Layout, channels_last, real_array
from hil.graph.config import CNN1DConfig
from hil.graph.model import Model
from hil.printable import printable
from hil.progress import silent
from hil.render.text import duration, target_line
from hil.targets.base import CALL_SECONDS, Target
from hil.targets.connect import connect
from hil.targets.uploaded import Kernel, KernelError, Unsupported, Uploaded
from hil.verify import deadline, timing, vectors
from hil.verify.comparison import Comparison
from hil.verify.driver import Driver
from hil.verify.expected import Expected
from hil.verify.proof import intact, load_proven

_GENERATED_WINDOWS = 16
_SLOWEST_LAYERS = 5


class Device:
    """A connected target, for one test. Windows are raw sensor values: one `(T, C)`, or many `(N, T, C)`."""

    def __init__(self, target: Target, freq_mhz: int | None = None) -> None:
        self.info = target.info
        self.failed = False
        """Whether the device or the link failed, after which the connection is not used again."""
        self._target, self._freq_mhz = target, freq_mhz
        self._loaded: Driver | None = None
        self._for_board: ModelProgram

    def __str__(self) -> str:
        return printable(target_line(self.info))

    def __repr__(self) -> str:
        return f"<{self}>"

    def load(self, model: Model | CNN1DConfig | PathLike, engine: str = "viper") -> Model:
        """Put a model, model file or config on the target. Skips the test if the engine can't run there."""
        __tracebackhide__ = True
        self._skip_unless_runs(engine)
        model = model if isinstance(model, Model) else load_model(model)
        self._loaded, self._for_board = None, build_program(model, engine)
        with self._watched():
            self._loaded = load_proven(self._target, for_arch(self._for_board, self.info.arch))
        return model

    def infer(self, windows: ArrayLike, layout: Layout | None = None) -> np.ndarray:
        """The device's int32 scores: `(N, outputs)`, or `(outputs,)` for one window."""
        batch, single = self._batch(windows, layout)
        with self._watched():
            levels = self._driver.model.levels(batch)
            scores = np.array([inference.scores for inference in self._driver.infer(levels)])
        return scores[0] if single else scores

    def predict(self, windows: ArrayLike, layout: Layout | None = None) -> np.ndarray:
        """The answers that the device's scores give: indices into the labels, or a regression's values."""
        model, scores = self._driver.model, self.infer(windows, layout)
        found = model.task.answers(model.real(np.atleast_2d(scores)))
        return found[0] if scores.ndim == 1 else found

    def upload(self, path: PathLike, timeout: float = CALL_SECONDS) -> Uploaded:
        """The functions of your own MicroPython file. One that the target can't run skips the test."""
        __tracebackhide__ = True
        return self._target.upload(path, timeout, on_error=self._note)

    def execute(self, source: str) -> str:
        """Run MicroPython, which sees `model` and this test's variables, and return what it printed."""
        __tracebackhide__ = True
        if not self.info.runs_python:
            pytest.skip("the cycle model runs no Python: give --hil-sim or --hil-port=PORT")
        with self._watched():
            return self._target.execute(textwrap.dedent(source))

    def assert_matches_reference(
        self, windows: ArrayLike | None = None, layout: Layout | None = None
    ) -> None:
        """Every score equals the host's, bit for bit. The default windows are generated and edge cases."""
        __tracebackhide__ = True
        driver = self._driver
        if windows is None:
            edges = vectors.edge_cases(driver.model)
            generated = vectors.generated(driver.model, _GENERATED_WINDOWS, seed=0).x
            batch = np.concatenate([generated, list(edges.values())])
            names = ["generated"] * len(generated) + list(edges)
        else:
            batch, _ = self._batch(windows, layout)
            names = ["given"] * len(batch)
        comparison, where = (
            Comparison(driver, Expected.of(driver.model, batch), names),
            f"{driver.program.engine} on {self}",
        )
        with self._watched():
            comparison.stream(silent)
            comparison.call_predict([0], silent)
            first, memory = comparison.first_mismatch(), intact(self._target.inspect().damaged)
        if not memory.passed:
            raise AssertionError(printable(f"With {where}: {memory.detail}"))
        if first:
            raise AssertionError(
                f"{len(comparison.differences)} of {len(batch)} windows differ from the reference, "
                f"with {where}.\n{first}\n"
                f"  device scores:    {comparison.scores[first.vector]}\n"
                f"  reference scores: {comparison.wanted[first.vector]}"
            )

    @overload
    def assert_latency(self, budget: str, function: Kernel, /, *arguments: object) -> None: ...

    @overload
    def assert_latency(
        self, budget: str, windows: ArrayLike | None = None, layout: Layout | None = None
    ) -> None: ...

    def assert_latency(self, budget: str, *arguments: Any, **keywords: Any) -> None:
        """`predict` takes at most `budget`, as in "2ms", on every window; by default on generated ones.

        Given an uploaded function and its arguments, that call does. Either is measured on a board, and
        otherwise modelled.
        """
        __tracebackhide__ = True
        if not isinstance(budget, str):
            raise InputError(f'Give the budget with its unit, as in "2ms", not {budget!r}.')
        if arguments and isinstance(arguments[0], Kernel):
            self._assert_call_within(parse_latency(budget), *arguments, **keywords)
        elif arguments and callable(arguments[0]):
            raise InputError(
                "assert_latency times a function of hil_target.upload(path), not one of the PC's."
            )
        else:
            self._assert_predict_within(parse_latency(budget), *arguments, **keywords)

    def _assert_call_within(self, limit: float, function: Kernel, *arguments: object) -> None:
        __tracebackhide__ = True
        latency = function.latency(*arguments, for_chip=True).at_clock(self._freq_mhz)
        found = speed.Speed(
            latency.basis, latency.microseconds, speed.spread_of(latency.repeats), latency.method
        )
        check = budget_check(found, limit)
        if not check.passed:
            raise AssertionError(f"{function.__name__} is over budget: {check.detail}")

    def _assert_predict_within(
        self, limit: float, windows: ArrayLike | None = None, layout: Layout | None = None
    ) -> None:
        __tracebackhide__ = True
        given = (
            vectors.generated(self._driver.model, _GENERATED_WINDOWS, seed=0).x
            if windows is None
            else windows
        )
        found, layers = self._speed(self._batch(given, "ntc" if windows is None else layout)[0], limit)
        check = budget_check(found, limit)
        if not check.passed:
            slowest = sorted(layers, key=layers.__getitem__, reverse=True)[:_SLOWEST_LAYERS]
            raise AssertionError(
                f"Over budget with {self._driver.program.engine}: {check.detail}\n"
                f"The slowest layers, {found.basis}:\n"
                + "\n".join(f"  {printable(name)}: {duration(layers[name])}" for name in slowest)
            )

    def assert_passes(
        self, model: Model | PathLike, gate: Gate | None = None, *, engine: str = "viper", **settings: Any
    ) -> Report:
        """Do all that `hil run` does, replacing any loaded model. `settings` are those of `hil.run`."""
        __tracebackhide__ = True
        self._skip_unless_runs(engine)
        run, self._loaded = (
            prepare(model, engine=engine, gate=gate, freq_mhz=self._freq_mhz, **settings),
            None,
        )
        with self._watched():
            report = run.on(self._target)
        if not report.passed:
            lines = [f"{check.name}: {check.detail}" for check in report.checks if not check.passed]
            raise AssertionError(printable("\n".join([f"Failed with {engine} on {self}.", *lines])))
        return report

    @property
    def _driver(self) -> Driver:
        if self._loaded is None:
            raise InputError("This test has loaded no model. Call hil_target.load(model) first.")
        return self._loaded

    def _skip_unless_runs(self, engine: str) -> None:
        __tracebackhide__ = True
        if engine_refusal(engine, self.info):
            pytest.skip(f"{self} can't run the {engine} engine")

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            self._note(error)
            raise

    def _note(self, error: HilError) -> None:
        __tracebackhide__ = True
        if isinstance(error, Unsupported):
            pytest.skip(str(error))
        self.failed |= isinstance(error, DeviceError) and not isinstance(error, KernelError)

    def _batch(self, windows: ArrayLike, layout: Layout | None) -> tuple[np.ndarray, bool]:
        """`(N, T, C)`, and whether one bare window was given."""
        array, shape = real_array("windows", windows), self._driver.model.graph.input_shape
        single = array.shape in (tuple(shape), shape[::-1], (shape.size,))
        if single:
            array = array.reshape(1, *shape) if array.ndim == 1 else array[None]
            layout = "ntc" if np.ndim(windows) == 1 else layout
        return channels_last(array, shape, layout).astype(np.float32), single

    def _speed(self, windows: np.ndarray, limit: float) -> tuple[speed.Speed, dict[str, float]]:
        """The latency that `hil run` would gate, and each layer's microseconds."""
        driver, program, mhz = self._driver, self._for_board, self._freq_mhz or DEFAULT_MHZ
        expected, cost = Expected.of(driver.model, windows), estimate(program)
        suspects = deadline.likeliest_slow(program, cost, expected)
        if self.info.measures:
            with self._watched():
                timing.warm_up(driver)
                streamed = {index: each.time_us for index, each in enumerate(driver.infer(expected.levels))}
                wait = deadline.measured_wait(driver, expected, suspects, streamed)
                times = timing.layer_times(driver)
        else:
            needs_psram, times = not fit(program).without_psram, [layer.cycles / mhz for layer in cost.layers]
            wait = deadline.modelled_wait(
                program, cost, expected, suspects, mhz=mhz, needs_psram=needs_psram, budget_us=limit
            )
        names = [layer.name for layer in cost.layers]
        return speed.slowest(wait, len(windows)), dict(zip(names, times, strict=True))


class Connections:
    """A connection to each kind of target, made when a test first needs it and kept for the next."""

    def __init__(
        self, *, port: str | None, micropython: str | None, timeout: float | None, freq_mhz: int | None
    ) -> None:
        self._freq_mhz = freq_mhz
        self._settings: dict[str, dict[str, Any]] = {
            "board": {"port": port, "timeout": timeout, "freq_mhz": freq_mhz},
            "sim": {"sim": True, "micropython": micropython, "timeout": timeout},
            "emu": {"emu": True, "freq_mhz": freq_mhz},
        }
        self._open: dict[str, Target] = {}
        self._refusals: dict[str, str] = {}

    @contextmanager
    def lend(self, kind: str) -> Iterator[Device]:
        """A target that can't be reached fails each test that needs it, and is waited for only once."""
        if kind not in self._open and kind not in self._refusals:
            try:
                self._open[kind] = connect(**self._settings[kind])
            except HilError as error:
                self._refusals[kind] = printable(str(error)).replace("--port ", "--hil-port=")
        if kind in self._refusals:
            pytest.fail(self._refusals[kind], pytrace=False)
        device = Device(self._open[kind], self._freq_mhz)
        yield device
        if device.failed:
            self._open.pop(kind).close()
        else:
            self._open[kind].unload()

    def close(self) -> None:
        with ExitStack() as closing:
            while self._open:
                closing.push(self._open.popitem()[1])
