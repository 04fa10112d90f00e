"""Puts the layers' kernels together: their memory, their tables and their viper functions."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hil.compiler import compile_source
from hil.engines.directory import Directory, Note, Record
from hil.engines.kernels import Kernels, Weights, lowering
from hil.engines.viper.choose import choices
from hil.engines.viper.forms import FORMS, TEXTBOOK, Forms
from hil.engines.viper.input_function import conversion_code
from hil.engines.viper.run_function import run_function
from hil.engines.viper.site import Kernel, Site, sites, stored_zeros, views
from hil.engines.viper.source import Source, address_at, plus, word_at
from hil.graph.network import IntGraph, Node
from hil.graph.tensor import HIGHEST, INPUT
from hil.passes.arena import MemoryPlan, Placement, plan_memory
from hil.program import DIRECTORY_ENTRY_BYTES, ESP32S3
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
    conversion = conversion_code(graph.conversion, plan.tensors[INPUT])
    blocks = [{"table": _block(weights.add("the input's scale", conversion.table, reads=1))}]
    clamping = [site for site, kernel in pairs if any(_uses(part, "clamp") for part in kernel.parts[:1])]
    clamp = _clamp_table(clamping, weights)
    for site, kernel in pairs:
        blocks.append(dict(clamp))
        if kernel.shared:
            blocks[-1]["shared"] = _block(weights.shared(kernel.shared))
        if kernel.table:
            blocks[-1]["table"] = _block(weights.add(site.node.name, kernel.table, reads=site.passes))

    directory, stages = Directory(len(weights.blocks), len(graph.nodes)), [conversion, *kernels]
    functions, names = [], []
    for stage, (node, kernel) in enumerate(zip(graph.nodes, stages, strict=True)):
        start = _start(graph, node, plan, directory, stage if kernel.rows_a_pass else None) | blocks[stage]
        names.append([f"_stage{stage}_{number}" for number in range(len(kernel.parts))])
        functions += [_function(*pair, start) for pair in zip(names[-1], kernel.parts, strict=True)]
    return Kernels(
        "\n\n".join(_largest_first([*functions, run_function(directory, names, graph.outputs)])),
        weights.blocks,
        plan,
        forms={site.node.name: kernel.form for site, kernel in pairs},
        cycles_per_mac=20,
        efforts=[kernel.executed for kernel in kernels],
        granules=[kernel.rows_a_pass for kernel in stages],
        skipping=frozenset(site.node.name for site, kernel in pairs if kernel.skips_zeros),
    )


def _block(index: int) -> str:
    return address_at(DIRECTORY_ENTRY_BYTES * index)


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
    return {"clamp": plus(_block(block), -int(shifted[0]))}


def _start(
    graph: IntGraph, node: Node, plan: MemoryPlan, directory: Directory, stage: int | None
) -> dict[str, str]:
    """The locals that a body may start from. `stage` is None if it computes all its rows."""
    sliding, found = node.op.along_time, {"arena": address_at(directory.arena)}
    if stage is not None:
        fresh = word_at(directory.record(stage) + 4 * Record.FRESH)
        found["skipped"] = f"0 if a else {fresh}"
        found["asked"] = f"a if a else {graph.results(node)[0].shape.length} - skipped"

    def address(place: Placement, row: int, rows_a_row: int) -> str:
        return plus("arena", place.row(row)) + f" + skipped * {rows_a_row * place.pitch}" * (
            stage is not None
        )

    for index, name in enumerate(node.inputs):
        if place := plan.tensors.get(name):
            found.setdefault("padded", plus("arena", place.row(-sliding.pad_left)))
            found[f"source{index or ''}"] = address(place, -sliding.pad_left, sliding.stride * node.op.pooled)
        else:
            found["source"] = address_at(directory.notes + 4 * Note.WINDOW)
            found["kind"] = word_at(directory.notes + 4 * Note.KIND)
    for index, name in enumerate(node.outputs):
        place = plan.tensors.get(name)
        found[f"target{index or ''}"] = address(place, 0, 1) if place else address_at(directory.scores)
    return found | {"stage": plus("arena", plan.scratch.get(node.name, 0))}


def _function(name: str, code: Source, start: dict[str, str]) -> str:
    """It is called with the directory, and with 0 for its fresh rows or else the count of its first ones."""
    lines = list(code.lines)
    for local, value in reversed(start.items()):
        if re.search(rf"\b{local}\b", "\n".join(lines)):
            lines.insert(0, f"    {local} = {value}")
    return "\n".join(["@micropython.viper", f"def {name}(p: {code.pointer}, a: int):", *lines])
