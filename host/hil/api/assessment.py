"""What can be said of a model with no target: how good it is, and what it costs."""

import numpy as np

from hil.api.models import Fitted
from hil.costs.forecast import forecast
from hil.costs.hop import check_hop, rows_at
from hil.formats.results import FitResult, Likeness, Summary, WeightFormat
from hil.graph.layer_rows import describe
from hil.graph.model import Model
from hil.progress import Progress, silent
from hil.train.fp8 import FP8_KINDS, fp8_bytes, with_fp8_weights
from hil.verify.facts import model_facts
from hil.verify.quality import quality_of, worst_misses


def assess(fitted: Fitted, name: str = "model") -> FitResult:
    """Held-out quality and size, in each number format."""
    model, test, graph = fitted.model, fitted.dataset.test, fitted.model.graph
    scores, exact = model.scores(test.x), graph.scores(test.x)
    scored = None if test.y is None else quality_of(model, test.y, exact, scores)
    agreement, deviation = _likeness(model, scores, model.task.answers(exact))
    formats = {
        "float32": WeightFormat(weight_bytes=4 * graph.parameters, quality=scored.float if scored else None),
        "int8": WeightFormat(
            weight_bytes=sum(node.op.weight_bytes for node in model.quantized.layers),
            quality=scored.quantized if scored else None,
        ),
    }
    for kind in FP8_KINDS:
        score = None
        if test.y is not None:
            score = model.task.quality(with_fp8_weights(graph, kind).scores(test.x), test.y)
        formats[f"fp8_{kind}"] = WeightFormat(weight_bytes=fp8_bytes(graph), quality=score)
    result = FitResult(
        model=model_facts(model, name),
        quality=scored,
        agreement=agreement,
        deviation=deviation,
        worst=worst_misses(model, test, scores) if scored else [],
        formats=formats,
    )
    if original := fitted.original:
        agreement, deviation = _likeness(model, scores[: len(original.answers)], original.answers)
        result.original = Likeness(runtime=original.runtime, agreement=agreement, deviation=deviation)
    if (uncapped := fitted.dataset.uncapped_test_targets) is not None:
        result.uncapped_rmse = model.task.quality(model.real(scores), uncapped)
    return result


def _likeness(model: Model, scores: np.ndarray, answers: np.ndarray) -> tuple[float | None, float | None]:
    """A classifier's share of equal answers, or else a regression's RMS difference."""
    found = model.task.quality(model.real(scores), answers)
    return (found, None) if model.labels else (None, found)


def summarize(
    model: Model, name: str = "model", progress: Progress = silent, *, hop: int | None = None
) -> Summary:
    """A model's layers, and each engine's modelled cost and memory on an ESP32-S3, for a stream's hop too."""
    if hop is not None:
        check_hop(hop, model.graph.input_shape.channels)
    costs, fits, refusals = forecast(model, progress=progress, hop=hop)
    facts, layers, rows = (
        model_facts(model, name),
        describe(model.graph),
        rows_at(model, hop) if hop else None,
    )
    return Summary(model=facts, layers=layers, esp32s3=costs, fits=fits, refusals=refusals, hop=rows)
