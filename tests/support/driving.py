"""Running the model that a target has loaded."""

import numpy as np

from hil.engines.model_program import LOAD_LEVELS
from hil.graph.tensor import INPUT
from hil.verify.driver import Driver


def driver(target):
    return Driver(target, target.program)


def assert_layers_right(target, levels):
    """Compare every tensor, since a wrong level can vanish in a later maximum."""
    program = target.program
    graph = program.model.quantized
    wanted = graph.activations(levels[None], INPUT)
    for node, outputs in zip(graph.layers, driver(target).trace(levels), strict=True):
        for name in node.outputs:
            place = f"{name}, {program.kernels.forms[node.name]}"
            np.testing.assert_array_equal(outputs[name], wanted[name][0], place, strict=True)


def network_cost(module, program, levels):
    """Of one inference in a `ModelledModule`."""
    module.write(levels)
    module.call(LOAD_LEVELS)
    return module.call(program.run())[1]
