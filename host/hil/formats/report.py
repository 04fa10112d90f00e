"""The Report: all that a run found. Its fields are the keys of `report.json`."""

import builtins
from typing import Literal

import msgspec

from hil.choices import DEFAULT_MHZ
from hil.formats.json_record import Record
from hil.formats.replay_records import Replay
from hil.graph.task import Metric
from hil.targets.info import Basis, Event, Placed, TargetInfo

FORMAT = 1
"""Stored reports open in every later release: a new field needs a default, any other change a new format."""

Z_95 = 1.96
"""Standard deviations to either end of `Quality.interval`."""
COMPLETES = "run completes"
"""The name of the check that fails where `Report.error` is set."""


class ModelFacts(Record, kw_only=True):
    name: str
    sha256: str
    trained: bool
    parameters: int
    macs: int
    length: int
    channels: int
    outputs: int
    labels: list[str]


class Mismatch(Record, kw_only=True):
    """Where the device first left the reference."""

    vector: int
    name: str
    layer: str
    step: int
    channel: int
    device: int | float | None
    reference: int | float | None
    signal: list[list[float | None]]
    """The vector's raw values, a list for each channel. Any NaN or infinity here is stored as null."""
    saved: str | None = None
    """A file that `--vectors` replays."""

    def __str__(self) -> str:
        replay = f" Replay it with --vectors {self.saved}" if self.saved else ""
        return (
            f"Vector {self.vector} ({self.name}) first differs in {self.layer} at step {self.step}, channel "
            f"{self.channel}: the device gave {self.device} and the reference {self.reference}.{replay}"
        )


class VectorCounts(Record, kw_only=True):
    count: int = 0
    """Vectors that were compared, edge cases included."""
    mismatches: int = 0
    edge_cases: int = 0
    predict_calls: int = 0
    """Calls of the module's public `predict` on raw values, compared as well."""
    source: str = ""
    available: int = 0
    """How many the source has. The others were not streamed."""
    first_mismatch: Mismatch | None = None


class Confusion(Record, kw_only=True):
    truth: str
    answer: str
    count: int


class Quality(Record, kw_only=True):
    """All but `float` are of the integer model."""

    metric: Metric
    count: int
    float: builtins.float
    quantized: builtins.float
    device: builtins.float | None = None
    """With the device's own scores for the windows that were streamed, and the reference's for the rest."""
    interval: tuple[builtins.float, builtins.float] | None = None
    """Where the true figure lies, with 95% confidence, if the windows are independent."""
    guess: builtins.float | None = None
    """What always answering the commonest class, or the mean, would score."""
    recall: dict[str, builtins.float] = {}
    """The share of each class's windows that it gets right."""
    class_counts: dict[str, int] = {}
    confusions: list[Confusion] = []
    """The commonest first."""
    auc: builtins.float | None = None
    detected: builtins.float | None = None
    false_alarms: builtins.float | None = None
    """Of an anomaly model: how well it ranks, and its alarms among anomalous and normal windows."""

    @property
    def raises_alarms(self) -> bool:
        return self.detected is not None or self.false_alarms is not None


class Latency(Record, kw_only=True):
    """Microseconds for one inference, from input levels in place to scores, on the target."""

    basis: Basis
    median: float
    p95: float
    max: float
    host_reference: float
    """The NumPy integer reference on one window, timed on this PC."""
    samples: list[float]
    """One for each vector."""
    repeats: list[float]
    """The mean over the model's probe windows, taken several times: the same work each time."""


class Wait(Record, kw_only=True):
    """Microseconds that a program waits for `predict` on raw float32 values. Never the PC's time."""

    basis: Basis
    mhz: int
    slowest: float
    """Of the run's vectors, without the edge cases."""
    slowest_vector: int
    spread: float
    """Either side of `slowest`, on a board."""
    timed: int
    """How many of the vectors were timed: those that were likeliest to be slow."""
    repeats: list[float]
    """On the model's probe windows: the same work each time."""


class LayerResult(Record, kw_only=True):
    name: str
    form: str
    macs: int
    quantization_error: float
    """RMS difference from the float network, as a share of the float RMS."""
    time_us: float


class LayerCost(msgspec.Struct, kw_only=True, frozen=True):
    name: str
    form: str
    instructions: int
    cycles: int


class Estimate(msgspec.Struct, kw_only=True, frozen=True):
    """Modelled, never measured. Counts are for one inference, from input levels in place to scores."""

    instructions: int
    cycles: int
    """The layers' cycles and `call_cycles`."""
    call_cycles: int
    """Getting from the Python call into the kernels and back."""
    predict_cycles: int
    """The public `predict` on an `array('f')`: input conversion, the network and the choice of a class."""
    predict_int16_cycles: int | None = None
    """The same on an `array('h')`."""
    stream_cycles: int | None = None
    """For a given hop: the mean for one `Stream.push` of that many int16 samples, prediction included."""
    code_bytes: int
    ram_bytes: int
    arena_bytes: int
    psram_penalty_cycles: int
    """What to add to `cycles` on a board with PSRAM, for the buffers that find no room in internal RAM."""
    layers: list[LayerCost]
    counted: bool = False
    """True for a network that is too large to run in the cycle model. Its figures are rougher."""
    revision: int = 1
    """Of the cycle model's costs. Cycles from different revisions can't be compared."""

    def microseconds(self, mhz: int) -> float:
        return self.cycles / mhz


class Fit(Record, kw_only=True):
    """Whether a module loads on an ESP32-S3 with stock firmware, by the model of its memory."""

    needed_bytes: int
    """Code, weights, arena, the module's objects, one window of floats, and room to work in."""
    without_psram: bool
    with_wifi: bool
    """With Wi-Fi on, and no PSRAM."""
    with_psram: bool
    with_psram_and_wifi: bool
    shortage: str | None
    """What runs out on the roomiest board that it does not fit."""


class Check(Record, kw_only=True):
    name: str
    passed: bool
    detail: str


class Outputs(Record, kw_only=True):
    """What the device answered, for plots."""

    device_scores: list[list[int]]
    reference_scores: list[list[int]]
    """Both for the same vectors: mismatched ones first, and not all where there are many."""
    truth: list[float]
    predicted: list[float]
    """For each labelled vector, the class index or a regression's first output."""


class Pair(Record, kw_only=True):
    """One figure in two reports. None where a report lacks it, as with a layer that was added."""

    name: str
    unit: Literal["cycles", "instructions", "us", "bytes", "count", "accuracy", "rmse"]
    old: float | None
    new: float | None
    note: str = ""

    @property
    def growth(self) -> float:
        return (self.new or 0) - (self.old or 0)


class Change(Record, kw_only=True):
    """What changed from an old report to a new one."""

    basis: Basis
    latency: Pair
    slowdown: float
    """0.06 for 6% slower; below 0 for faster."""
    noise: float
    """The slowdown that the spread of the repeats, or other weights in the same network, could explain."""
    retrained: bool = False
    layers: list[Pair]
    figures: list[Pair]
    conflicts: list[str]
    """Differences of setup that change the latency, so that it says nothing of the model."""
    notes: list[str]
    """Differences that leave the comparison sound."""


class Drift(Record, kw_only=True):
    """What a chain of passing baselines has lost so far, so that small losses can't add up unseen."""

    max_regression: float
    losses: dict[str, float]


class Report(Record, kw_only=True):
    """`error` is set, and later parts are missing, where the run could not finish."""

    format: int = FORMAT
    passed: bool = False
    error: str | None = None
    engine: str
    target: TargetInfo
    model: ModelFacts
    seed: int
    versions: dict[str, str]
    checks: list[Check] = []
    vectors: VectorCounts
    quality: Quality | None = None
    latency_us: Latency | None = None
    predict_us: Wait | None = None
    replay: Replay | None = None
    layers: list[LayerResult] = []
    esp32s3: dict[str, Estimate] = {}
    """The cycle model's figures for each engine. Modelled, whatever the target."""
    fits: dict[str, Fit] = {}
    refusals: dict[str, str] = {}
    """Why each other engine can't run this model."""
    module_sha256: str | None = None
    """Of the ESP32-S3's module, which `hil export` and `hil deploy` give for this model and engine."""
    placement: list[Placed] = []
    """Where a board put the weights and the arena."""
    retries: int = 0
    events: list[Event] = []
    outputs: Outputs | None = None
    first_kernels: list[list[list[float]]] = []
    """Some of the first convolution's float weights, by filter, then input channel, then tap."""
    baseline: Change | None = None
    drift: Drift | None = None
    freq_mhz: int | None = None
    """The clock that the run asked for."""
    seconds: float = 0
    """How long the whole run took on this PC."""

    @property
    def clock_mhz(self) -> int:
        """The clock at which modelled cycles become time."""
        return self.freq_mhz or self.target.clock_mhz or DEFAULT_MHZ

    @property
    def memory_bytes(self) -> int | None:
        """Code and data together. A report of 0.1.0 leaves out the room to work in."""
        if fit := self.fits.get(self.engine):
            return fit.needed_bytes
        cost = self.esp32s3.get(self.engine)
        return cost.code_bytes + cost.ram_bytes if cost else None

    @property
    def needs_psram(self) -> bool:
        fit = self.fits.get(self.engine)
        ran_without = self.target.measures and not self.target.psram_bytes
        return bool(fit and not fit.without_psram and not ran_without)

    def add_check(self, check: Check) -> None:
        self.checks.append(check)
        self.passed = self.error is None and all(each.passed for each in self.checks)

    def add_error(self, message: str) -> None:
        """Record why the run could not finish."""
        self.error = message
        self.add_check(Check(name=COMPLETES, passed=False, detail=message))


def unstarted(name: str, engine: str, target: TargetInfo, seed: int, freq_mhz: int | None = None) -> Report:
    """The report of a run that has not opened its model, and so knows only the model's name."""
    model = ModelFacts(
        name=name, sha256="", trained=False, parameters=0, macs=0, length=0, channels=0, outputs=0, labels=[]
    )
    return Report(
        engine=engine,
        target=target,
        model=model,
        seed=seed,
        versions={},
        vectors=VectorCounts(),
        freq_mhz=freq_mhz,
    )
