"""A stream gives the scores of `predict` on the same window, and computes only what is new."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from hil.api.assessment import summarize
from hil.api.models import load_model
from hil.choices import ENGINES
from hil.costs.hop import ModelledStream, rows_at
from hil.device.schedule import hop_rows
from hil.engines.build import build_program
from hil.errors import InputError
from hil.graph.config import CNN1DConfig
from hil.graph.ops.to_levels import as_int16
from hil.passes.timeline import Stage, cheap_hop
from support.front_ends import front_end_model
from support.graphs import benchmark_model, config_models, graph_models, seeds


def random_stages(rng):
    stages = [Stage((), int(rng.integers(1, 120)), 1, 0, 1, 1, 0, 1)]
    for index in range(rng.integers(1, 7)):
        length = stages[index].length
        alike = [at for at in range(index) if stages[at].length == length and rng.random() < 0.4]
        before, after = (int(each) for each in rng.integers(0, 4, 2) * (rng.random(2) < 0.4))
        span, step = min(int(rng.integers(1, 8)), length + before + after), int(rng.choice([1, 1, 1, 2, 3]))
        rows = (length + before + after - span) // step + 1
        stages.append(Stage((index, *alike[:1]), rows, step * (rng.random() < 0.95), before, span, 1, 0, 1))
    return tuple(
        each._replace(granule=min(int(rng.choice([1, 1, 2, 4, 999])), each.length)) for each in stages
    )


def row_of(stages, tensors, index, row, start):
    """A value that changes with anything that the row reads."""
    stage = stages[index]
    if not stage.sources:
        return start + row
    first = row * stage.step - stage.before
    reads = range(first, first + stage.span) if stage.step else range(stages[stage.sources[0]].length)
    values = [
        tensors[each][at] if at in range(stages[each].length) else "0"
        for each in stage.sources
        for at in reads
    ]
    return hash((index, row * (not stage.step), *values))


@settings(max_examples=300)
@given(seeds)
def test_the_rows_that_a_hop_computes_and_keeps_are_enough(seed):
    rng = np.random.default_rng(seed)
    stages = random_stages(rng)
    hop = int(rng.choice([1, 2, 5, 130, cheap_hop(stages), cheap_hop(stages), 3 * cheap_hop(stages)]))
    history = [["junk"] * (fresh - kept) for _, kept, fresh, _ in hop_rows(stages, hop)]
    for start in range(-((stages[0].length - 1) // hop) * hop, 2 * hop, hop):
        partial, whole = [], []
        for index, (edge, kept, fresh, shift) in enumerate(hop_rows(stages, hop)):
            length, granule = stages[index].length, stages[index].granule
            assert not (edge % granule or kept % granule or fresh % granule) and length - fresh >= granule
            rows = ["junk"] * length
            for row in (*range(fresh, length), *range(edge)):
                rows[row] = row_of(stages, partial, index, row, start)
            rows[kept:fresh] = history[index]
            history[index] = rows[kept + shift : fresh + shift]
            partial.append(rows)
            whole.append([row_of(stages, whole, index, row, start) for row in range(length)])
        assert start < 0 or partial[-1][-1] == whole[-1][-1]


def random_session(model, seed):
    """A hop, a signal, the sizes of its pieces, and the scores that are due after each piece."""
    rng, (length, channels) = np.random.default_rng(seed), model.graph.input_shape
    cheap = rows_at(model, 1).cheap_multiple
    hop = int(rng.choice([cheap, cheap, 2 * cheap, 4 * cheap, 3, length + 2]))
    hop *= -(-length // (24 * hop))
    sizes = rng.choice([1, hop, hop, min(2 * hop + 1, length)], 10_000)
    ends = np.cumsum(sizes)[: np.searchsorted(np.cumsum(sizes), length + 3 * hop) + 1]
    highest = model.quantized.conversion.highest
    signal = model.quantized.conversion.to_raw(rng.normal(0, highest / 3, (ends[-1], channels)))
    signal = as_int16(signal) if rng.integers(2) else signal
    due = {int(np.searchsorted(ends, end)): end for end in range(length, ends[-1] + 1, hop)}
    wanted = {piece: model.scores(signal[None, end - length : end])[0].tolist() for piece, end in due.items()}
    return hop, np.split(signal, ends[:-1]), wanted


def assert_streams(model, seed, sim):
    hop, pieces, wanted = random_session(model, seed)
    kind = pieces[0].dtype.char
    for engine in ENGINES:
        program = build_program(model, engine)
        stream, found = ModelledStream(program, hop, kind), {}
        for index, piece in enumerate(pieces):
            if stream.push(piece)[0] is not None:
                found[index] = np.frombuffer(stream.module.read(program.scores), "<i4").tolist()
            if index % 5 == 0:
                # Anything else may use the arena between two pushes.
                stream.module.memory.view(stream.module.variables["_arena"])[:] = (
                    b"\xff" * program.kernels.plan.size
                )
        assert found == wanted, engine
    sim.load(build_program(model, arch=sim.info.arch if seed % 4 else None))
    script = f"""
from array import array
stream, found = model.Stream({hop}, {kind!r}), {{}}
for index, piece in enumerate({[piece.tobytes() for piece in pieces]}):
    if stream.push(array({kind!r}, piece)) is not None:
        found[index] = list(model.scores)
print(sorted(found.items()))
"""
    assert sim.execute(script).strip() == str(sorted(wanted.items()))


@pytest.mark.slow
@settings(max_examples=30)
@given(graph_models, seeds)
def test_any_graph_streams_to_the_scores_of_its_windows(sim, model, seed):
    assert_streams(model, seed, sim)


@pytest.mark.slow
@settings(max_examples=30)
@given(config_models, seeds)
def test_any_config_streams_to_the_scores_of_its_windows(sim, model, seed):
    assert_streams(model, seed, sim)


@pytest.mark.slow
@pytest.mark.parametrize(("bands", "channels", "seed"), [(16, 1, 1), (5, 1, 2), (9, 3, 3)])
def test_a_front_end_streams_to_the_scores_of_its_windows(sim, bands, channels, seed):
    assert_streams(front_end_model(128, 21, bands, 11, channels), seed, sim)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.slow
def test_the_scores_stay_as_they_were_while_a_stream_fills(engine):
    program = build_program(benchmark_model("strided"), engine)
    stream, length = ModelledStream(program, 4), program.model.graph.input_shape.length
    before = stream.module.read(program.scores)
    assert stream.push(np.ones((length - 1, 1), np.int16))[0] is None
    assert stream.module.read(program.scores) == before


def rows(hop, **keys):
    config = {"signal_length": 64, "filters": [4, 4], "kernels": 5, "global_pool": "avg", "fc_units": 0}
    found = rows_at(load_model(CNN1DConfig(**config | keys)), hop)
    return found.cheap_multiple, [computed for computed, _ in found.rows.values()]


def test_only_new_rows_and_those_that_padding_or_a_stride_touches_are_computed():
    assert rows(8) == (4, [8, 4, 2, 1, 1])
    assert rows(2) == (4, [2, 1, 13, 1, 1])
    assert rows(7) == (4, [7, 30, 13, 1, 1])
    assert rows(8, paddings="same") == (4, [8, 4 + 1 + 1, 2 + 2 + 2, 1, 1])
    assert rows(8, paddings="causal") == (4, [8, 4 + 2, 2 + 3, 1, 1])
    assert rows(8, recurrent="gru", bidirectional=True)[1] == [8, 4, 2, 13, 13, 13, 1, 1]


def test_an_input_that_is_relative_to_the_windows_start_keeps_nothing():
    model = benchmark_model("stream")
    first, *layers = model.quantized.nodes
    relative = replace(first, op=replace(first.op, relative=(0,)))
    model = replace(model, quantized=replace(model.quantized, nodes=(relative, *layers)))
    assert all(computed == length for computed, length in rows_at(model, 8).rows.values())


@pytest.mark.slow
def test_a_hop_takes_a_small_part_of_a_windows_modelled_cycles():
    costs = summarize(benchmark_model("stream"), hop=8).esp32s3
    assert costs["simd"].stream_cycles * 10 <= costs["simd"].cycles
    assert costs["viper"].stream_cycles * 15 <= costs["viper"].cycles


@pytest.mark.parametrize("hop", [0, -8, 1 << 40])
def test_an_impossible_hop_is_refused(hop):
    with pytest.raises(InputError, match="The hop must be from 1"):
        summarize(benchmark_model("stream"), hop=hop)


@pytest.mark.slow
def test_a_second_of_sound_streams_within_its_budget_and_fits_a_bare_board():
    front_end = {
        "frontend": "mel",
        "sample_rate": 16000,
        "frame_length": 512,
        "frame_hop": 160,
        "frame_bins": 40,
    }
    network = {"filters": [32] * 3, "kernels": 5, "pool_size": [2, 2, 1], "global_pool": "avg", "fc_units": 0}
    summary = summarize(
        load_model(CNN1DConfig(signal_length=16000, num_classes=12, **front_end, **network)), hop=1280
    )
    assert summary.esp32s3["simd"].stream_cycles <= 120_000
    assert summary.esp32s3["viper"].stream_cycles <= 1_500_000
    assert all(fit.without_psram for fit in summary.fits.values())
