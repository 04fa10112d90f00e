"""LSTM and GRU: against onnxruntime, over long windows, at the arithmetic's limits, and what they cost."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from hil.engines.build import build_program
from hil.errors import InputError
from hil.graph.cells import CELLS, SIGMOID
from hil.graph.layer_rows import describe
from hil.graph.network import layer
from hil.graph.tensor import INPUT, SUM_LIMIT, Shape
from hil.passes.bounds import prove_ranges
from hil.passes.noise import layer_errors
from support.graphs import ops_of, with_int_ops
from support.layers import (
    assert_exact_everywhere,
    conv,
    first_layer_cost,
    model_of,
    noise,
    random_recurrent,
    recurrent_model,
)

each_cell = pytest.mark.parametrize("cell", CELLS)


def run_in_onnxruntime(op, x):
    order = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}[op.cell]

    def reordered(values):
        return values.reshape(len(order), op.units, -1)[order].reshape(1, *values.shape)

    bias = np.hstack([reordered(op.input_bias), reordered(op.state_bias)])
    constants = {"W": reordered(op.input_weight), "R": reordered(op.state_weight), "B": bias}
    node = helper.make_node(
        op.cell.upper(),
        ["x", *constants],
        ["all", "last"],
        hidden_size=op.units,
        direction="reverse" if op.reverse else "forward",
        **{"linear_before_reset": 1} if op.cell == "gru" else {},
    )
    given, *results = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("x", *node.output)
    )
    arrays = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph([node], "cell", [given], results, arrays)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    every, last = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x.swapaxes(0, 1)})
    return (every[:, 0] if op.every_step else last).swapaxes(0, 1)


@each_cell
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("every_step", [False, True])
def test_the_float_form_equals_onnxruntimes(cell, reverse, every_step):
    op, x = random_recurrent(cell, 3, 5, reverse=reverse, every_step=every_step), noise((9, 3), 4)
    np.testing.assert_allclose(op.apply(x)[0], run_in_onnxruntime(op, x), atol=1e-5)


def test_the_table_is_the_same_on_every_machine():
    """Stored models count on it. No entry is so near a tie that another libm could round it the other way."""
    exact = 32768 / (1 + np.exp(-np.arange(-1024, 1024) / 64))
    assert np.abs(SIGMOID - exact).max() < 0.5 - 1e-6
    assert (SIGMOID[0], SIGMOID[-1]) == (0, 32768)


@each_cell
@pytest.mark.parametrize("windows", ["noise", "slow", "constant"])
@pytest.mark.slow
def test_a_long_memory_does_not_drift_in_500_steps(cell, windows):
    """The units remember for 2 to 1,000 steps. Each step then adds far less than a level of int8."""
    op, spans = random_recurrent(cell, 4, 16), np.geomspace(2, 1000, 16)
    bias = op.input_bias.reshape(-1, 16).copy()
    bias[1] = np.log(spans)
    if cell == "lstm":
        bias[0] = -bias[1]
    op = replace(op, input_bias=bias.ravel())
    level, wobble = noise((1, 4), seed=1), noise((500, 4))
    x = {"noise": level + wobble, "slow": level + wobble.cumsum(axis=1) / 20, "constant": level + 0 * wobble}
    model, unseen = model_of((500, 4), layer(cell, op, INPUT), windows=x[windows][:48]), x[windows][48:]
    exact = model.graph.activations(unseen)[cell]
    error = model.quantized.activations(unseen)[cell] * model.quantized.tensors[cell].step - exact

    def rms(values):
        return np.sqrt(np.mean(values**2))

    assert rms(exact[:, -50:, -4:]) > 0.08
    assert rms(error[:, -50:]) < 0.01
    assert rms(error[:, -50:, -4:]) < 0.01


@each_cell
@pytest.mark.parametrize(("spread", "offset"), [(1, 0), (1, 40), (0.01, 0), (4, 0)])
def test_quantization_is_faithful(cell, spread, offset):
    op = random_recurrent(cell, 6, 20)
    op = replace(op, input_bias=op.input_bias - offset * op.input_weight.sum(axis=1))
    model = model_of((40, 6), layer(cell, op, INPUT), windows=noise((40, 6)) * spread + offset)
    assert layer_errors(model, noise((40, 6), seed=1) * spread + offset)[cell] < 0.04


@each_cell
@pytest.mark.parametrize(
    ("length", "inputs", "units", "fields"),
    [
        (1, 1, 1, {}),
        (5, 3, 7, {"reverse": True}),
        (4, 17, 33, {"every_step": False, "reverse": True}),
        (3, 48, 48, {}),
        (3, 2, 101, {"every_step": False}),
        (2, 530, 5, {"reverse": True}),
        (2, 20, 260, {}),
    ],
)
@pytest.mark.slow
def test_every_shape_is_exact(cell, length, inputs, units, fields, sim):
    assert_exact_everywhere(recurrent_model(cell, length, inputs, units, **fields), sim)


@each_cell
def test_stacked_layers_after_a_relu_are_exact_and_share_one_table(cell, sim):
    model = model_of(
        (6, 3),
        layer("conv", conv(3, 10, relu=True), INPUT),
        layer("first", random_recurrent(cell, 10, 12), "conv"),
        layer("second", random_recurrent(cell, 12, 4, reverse=True), "first"),
    )
    assert_exact_everywhere(model, sim)
    for engine in "viper", "simd":
        assert [block.data for block in build_program(model, engine).kernels.blocks].count(
            SIGMOID.tobytes()
        ) == 1
    assert [row.receptive_field for row in describe(model.graph)] == [1, 6, 6, 6]


@each_cell
@pytest.mark.parametrize("shift", [15, 14])
@pytest.mark.slow
def test_sums_at_the_proven_limit_are_exact(cell, shift, sim):
    model = recurrent_model(cell, 5, 9, 6)
    op, rng = ops_of(model.quantized)[cell], np.random.default_rng(0)
    input_weight, state_weight = (
        np.broadcast_to(rng.choice(np.int8([-127, 127]), (len(weight), 1)), weight.shape)
        for weight in (op.input_weight, op.state_weight)
    )
    op = replace(op, input_weight=input_weight, state_weight=state_weight, shift=shift, level_shift=3)
    ranges = replace(op, multiplier=op.multiplier**0).sum_range(model.quantized.tensors[INPUT])
    multiplier = ((SUM_LIMIT - 1) // np.abs(ranges).max(axis=0)[:-1]).astype(np.int32)
    model = with_int_ops(model, **{cell: replace(op, multiplier=multiplier)})
    prove_ranges(model.quantized)
    assert_exact_everywhere(model, sim)
    with pytest.raises(InputError, match=f"(sums of|layer) {cell}"):
        prove_ranges(with_int_ops(model, **{cell: replace(op, multiplier=multiplier + 1)}).quantized)


def test_an_lstms_memory_may_count_far_past_16_bits_and_back(sim):
    op = random_recurrent("lstm", 1, 2)
    gates = {
        "input_weight": np.float32([0, 0, 0, 0, 9, -9, 0, 0])[:, None],
        "state_weight": 0 * op.state_weight,
    }
    op = replace(
        op, **gates, input_bias=np.float32([20, 20, 20, 20, 0, 0, 20, 20]), state_bias=0 * op.state_bias
    )
    window = np.repeat(np.float32([1, -1]), [245, 255])[None, :, None]
    model = model_of((500, 1), layer("lstm", op, INPUT), windows=np.vstack([window, -window]))
    assert layer_errors(model, window)["lstm"] < 0.02
    assert_exact_everywhere(model, sim, model.levels(window))


def test_weights_too_large_for_32_bits_are_refused():
    op = random_recurrent("gru", 2, 8)
    with pytest.raises(InputError, match="gru has state weights too large"):
        model_of((4, 2), layer("gru", replace(op, state_weight=op.state_weight * 1000), INPUT))
    graph = recurrent_model("lstm", 2, 1, 1).quantized
    with pytest.raises(InputError, match="sums of lstm could reach"):
        prove_ranges(replace(graph, input_shape=Shape(1 << 15, 1)))


@each_cell
@pytest.mark.slow
def test_the_modelled_cost_of_32_units_over_30_steps(cell):
    model = recurrent_model(cell, 30, 32, 32)
    macs = CELLS[cell].gates * 32 * 64 * 30
    assert model.quantized.node_macs(model.quantized.layers[0]) == macs
    assert first_layer_cost(model, "simd").cycles <= 0.4 * macs
    assert first_layer_cost(model, "viper").instructions <= 7 * macs
