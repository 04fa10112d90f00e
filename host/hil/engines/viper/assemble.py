"""Puts the layers' kernels together: their viper functions, and the `_run` that calls them."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hil.compiler import compile_source
from hil.engines.kernels import Kernels, Weights, lowering
from hil.engines.viper.choose import choices
from hil.engines.viper.forms import FORMS, TEXTBOOK, Forms
from hil.engines.viper.input_function import load_functions
from hil.engines.viper.site import Kernel, Site, sites, stored_zeros, views
from hil.engines.viper.source import Source, block_address, plus
from hil.graph.network import IntGraph
from hil.graph.tensor import HIGHEST, INPUT
from hil.passes.arena import MemoryPlan, plan_memory
from hil.program import ESP32S3
from hil.xtensa.mpy import native_functions


def generate(graph: IntGraph, probes: np.ndarray) -> Iterator[Kernels]:
    layers = sites(graph, probes)
    return (assemble(layers, chosen) for chosen in choices(layers, list(map(candidates, layers))))


def generate_textbook(graph: IntGraph, probes: np.ndarray) -> list[Kernels]:
    layers = sites(graph, probes)
    kernels = [candidates(site, FORMS | TEXTBOOK)[0] for site in layers]
    return [replace(assemble(layers, kernels), cycles_per_mac=150)]


def candidates(site: Site, forms: Forms = FORMS) -> list[Kernel]:
    return list(lowering(forms, site.node, "viper")(site))


def assemble(layers: list[Site], kernels: list[Kernel]) -> Kernels:
    """Lay out memory and tables for one kernel a layer."""
    graph, pairs = layers[0].graph, list(zip(layers, kernels, strict=True))
    plan = plan_memory(
        graph,
        zeros=stored_zeros(graph),
        homes=views(graph).homes,
        scratch={site.node.name: kernel.stage_bytes for site, kernel in pairs},
    )
    weights = Weights()
    functions = load_functions(graph.conversion, plan.tensors[INPUT], weights)
    clamping = [site for site, kernel in pairs if any(_uses(part, "clamp") for part in kernel.parts[:1])]
    clamp = _clamp_table(clamping, weights)
    calls = []
    for index, (site, kernel) in enumerate(pairs):
        if not kernel.parts:
            continue
        addresses = _addresses(site, plan) | clamp
        if kernel.shared:
            addresses["shared"] = block_address(weights.shared(kernel.shared))
        if kernel.table:
            block = weights.add(site.node.name, kernel.table, reads=site.passes)
            addresses["table"] = block_address(block)
        scores = graph.output in site.node.outputs
        calls.append(f"    if first <= {index} and last > {index}:")
        for number, part in enumerate(kernel.parts):
            functions.append(_function(f"_layer{index}_{number}", part, addresses, scores))
            calls.append(f"        _layer{index}_{number}(arena, 0, directory{', scores' * scores})")
    run = ["@micropython.viper", "def _run(arena, directory, scores, first: int, last: int):", *calls]
    forms = {site.node.name: kernel.form for site, kernel in pairs}
    source = "\n\n".join(_largest_first([*functions, "\n".join(run)]))
    efforts = [kernel.executed for kernel in kernels]
    skipping = frozenset(site.node.name for site, kernel in pairs if kernel.skips_zeros)
    return Kernels(source, weights.blocks, plan, forms, cycles_per_mac=20, efforts=efforts, skipping=skipping)


def _largest_first(functions: list[str]) -> list[str]:
    """Loading a function leaves a hole of its size in the heap. In this order, the next one fits it."""
    codes = native_functions(compile_source("\n".join(functions), ESP32S3))
    return [text for text, _ in sorted(zip(functions, codes, strict=True), key=lambda pair: -len(pair[1]))]


def _uses(code: Source, name: str) -> bool:
    return re.search(rf"\b{name}\b", "\n".join(code.lines)) is not None


def _clamp_table(users: list[Site], weights: Weights) -> dict[str, str]:
    """One look-up table serves every layer that clamps with one."""
    if not (spans := [span for site in users if (span := site.clamp_span())]):
        return {}
    shifted = np.arange(min(span.start for span in spans), max(span.stop for span in spans))
    reads = sum(site.target.size for site in users) / len(shifted)
    block = weights.add("the clamp table", shifted.clip(0, HIGHEST).astype(np.uint8).tobytes(), reads)
    return {"clamp": plus(block_address(block), -int(shifted[0]))}


def _addresses(site: Site, plan: MemoryPlan) -> dict[str, str]:
    def address(tensor: str, row: int = 0) -> str:
        place = plan.tensors.get(tensor)
        return plus("int(uint(p))", place.row(row)) if place else "int(uint(scores))"

    node, first_row = site.node, -site.sliding.pad_left
    return {
        **{f"source{index or ''}": address(name, first_row) for index, name in enumerate(node.inputs)},
        "stage": plus("int(uint(p))", plan.scratch[node.name]),
        **{f"target{index or ''}": address(name) for index, name in enumerate(node.outputs)},
    }


def _function(name: str, code: Source, addresses: dict[str, str], scores: bool) -> str:
    return "\n".join(
        [
            "@micropython.viper",
            f"def {name}(p: {code.pointer}, a: int, directory: ptr32{', scores: ptr32' * scores}):",
            *(f"    {local} = {address}" for local, address in addresses.items() if _uses(code, local)),
            *code.lines,
        ]
    )
