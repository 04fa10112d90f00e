"""What the commands other than `hil run` give. Their fields are the keys that `--json` prints."""

from hil.formats.json_record import Record
from hil.formats.report import Estimate, Fit, ModelFacts, Quality
from hil.graph.layer_rows import LayerRow
from hil.targets.info import Placed, TargetInfo


class WeightFormat(Record, kw_only=True):
    weight_bytes: int
    quality: float | None


class Miss(Record, kw_only=True):
    place: str
    truth: str
    answer: str


class Likeness(Record, kw_only=True):
    """Beside an imported file that was quantized already, as its own runtime computes it."""

    runtime: str
    agreement: float | None
    deviation: float | None


class FitResult(Record, kw_only=True):
    model: ModelFacts
    quality: Quality | None
    """On the held-out windows."""
    agreement: float | None
    """The share of them on which the integer and the float classifier answer alike."""
    deviation: float | None
    """For a regression, the RMS difference between the two."""
    original: Likeness | None = None
    worst: list[Miss]
    formats: dict[str, WeightFormat]
    uncapped_rmse: float | None = None
    """The int8 model's error against the test targets before they were capped."""


class HopRows(Record, kw_only=True):
    """What a `Stream` computes at each hop."""

    samples: int
    seconds: float | None
    cheap_multiple: int
    """At hops that are a multiple of this, no stride makes a layer start again."""
    rows: dict[str, tuple[int, int]]
    """For each layer, the steps that it computes and the steps that it has."""


class Summary(Record, kw_only=True):
    model: ModelFacts
    layers: list[LayerRow]
    esp32s3: dict[str, Estimate]
    fits: dict[str, Fit]
    refusals: dict[str, str]
    hop: HopRows | None = None


class Timing(Record, kw_only=True):
    time_us: float | None = None
    """The mean over the probe windows, in the fastest of several rounds. None if the target can't run it."""
    speedup: float | None = None
    """Textbook viper's time over this one's."""
    esp32s3: Estimate | None = None
    refusal: str | None = None
    """Why the engine can't run this model."""


class ModelBench(Record, kw_only=True):
    model: ModelFacts
    engines: dict[str, Timing]


class Bench(Record, kw_only=True):
    target: TargetInfo
    basis: str
    models: list[ModelBench]


class Deployment(Record, kw_only=True):
    name: str
    path: str
    bytes: int
    sha256: str
    engine: str
    changed: bool
    """False if the device had this very file already."""
    target: TargetInfo
    placement: list[Placed]
