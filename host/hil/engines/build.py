"""Wraps an engine's kernels in the runtime, compiles them, and appends the data that the module reads."""

import binascii
import functools
import math
import re
from dataclasses import replace

from hil.compiler import compile_source, device_source
from hil.engines.catalogue import engine_named
from hil.engines.directory import Note
from hil.engines.kernels import BYTEARRAY_TYPECODE, Kernels
from hil.engines.known_rows import KnownRows
from hil.engines.model_program import ARENA, SCORES, ModelProgram, answers_natively, native_scaling
from hil.errors import InputError
from hil.graph.model import Model
from hil.graph.tensor import INPUT
from hil.passes.arena import aligned
from hil.passes.timeline import stages
from hil.program import ESP32S3, FILE_MARK, Buffer
from hil.xtensa import stock
from hil.xtensa.mpy import around_function, native_functions, read_module, replace_functions
from hil.xtensa.ram import Footprint

ADDRESS_MAPS = {ESP32S3: stock.ADDRESSES}
"""Where a module can move its buffers from PSRAM to internal RAM."""

_VIPER_FUNCTION = re.compile(r"^@micropython\.viper\ndef (\w+)", re.MULTILINE)
_VIPER_DECORATOR = re.compile(r"^ *@micropython\.viper\n", re.MULTILINE)
_BYTECODE_CYCLES_PER_MAC = 3000
_RESAMPLING_CYCLES_A_BYTE = 200
_LONG_WINDOW = 2048
_WORTH = (
    (stock.PSRAM, 100),
    (stock.PSRAM_AND_WIFI, 1.5),
    (stock.BARE, 4),
    (stock.WIFI, 1.5),
    (stock.BESIDE_PROGRAM, 1.08),
    (stock.WIFI_TRAFFIC, 1.03),
)
"""How many times slower a module may get, in return for loading on each kind of board."""


def build_program(model: Model, engine: str = "viper", arch: str | None = ESP32S3) -> ModelProgram:
    """Build the module for a MicroPython whose native emitter is `arch`; with None, as bytecode.

    The kernels depend on the model and the engine alone, so that what is verified is what is deployed.
    """
    if engine_named(engine).uses_vector_unit and arch != ESP32S3:
        raise InputError(f"The {engine} engine runs only on an ESP32-S3. Use --engine viper.")
    return for_arch(_best(model, engine), arch if engine_named(engine).native else None)


def for_arch(program: ModelProgram, arch: str | None) -> ModelProgram:
    """The same kernels, compiled for another MicroPython."""
    return program if arch == program.arch else _link(program.model, program.engine, arch, program.kernels)


def _best(model: Model, engine: str) -> ModelProgram:
    """Of the engine's variants, which get slower and smaller, the one whose room is best worth its time."""
    variants = (
        _with_room(model, each) for each in engine_named(engine).variants(model.quantized, model.probes)
    )
    best = _link(model, engine, ESP32S3, next(variants))
    worth = _worth(best.footprint)
    # No variant does better than having no code, and tables of half the size.
    halved = tuple(size // 2 for size in best.footprint.buffers)
    utmost = _worth(best.footprint._replace(functions=(), buffers=halved))
    while worth < utmost and (kernels := next(variants, None)):
        slowdown = sum(kernels.efforts) / sum(best.kernels.efforts)
        if utmost / slowdown <= worth:
            break
        program = _link(model, engine, ESP32S3, kernels)
        if (its_worth := _worth(program.footprint)) / slowdown > worth:
            best, worth = program, its_worth
    return best


def _resampled_bytes(model: Model) -> int:
    return aligned(4 * model.graph.input_shape.size) * model.resampled


def _with_room(model: Model, kernels: Kernels) -> Kernels:
    """For a resampled take, at the arena's end."""
    size = aligned(kernels.plan.size) + _resampled_bytes(model) if model.resampled else kernels.plan.size
    return replace(kernels, plan=replace(kernels.plan, size=size))


def _worth(footprint: Footprint) -> float:
    return math.prod(worth for boards, worth in _WORTH if not stock.shortage_on(footprint, boards))


def _link(model: Model, engine: str, arch: str | None, kernels: Kernels) -> ModelProgram:
    graph = model.quantized
    known_answers = zip(model.probes, graph.scores(model.probes, INPUT).astype("<i4"), strict=True)
    rows = KnownRows.of(graph.conversion, kernels)
    checks = [*(x.tobytes() + y.tobytes() for x, y in known_answers), rows.data]
    data = b"".join([*(block.data for block in kernels.blocks), *checks])
    parts = [
        _constants(model, kernels, arch, data, rows),
        kernels.source,
        *map(device_source, ("layout.py", "buffers.py")),
        _internal_ram(arch),
        *map(device_source, ["resampler.py"] * model.resampled + ["runtime.py"]),
        "" if answers_natively(model, kernels) else device_source("real_values.py"),
        _novelty(model, kernels),
        f"_predict = {kernels.predicts}\npredict = _predict if _ANSWERS_NATIVELY else _regress",
        *map(device_source, ("schedule.py", "stream.py")),
        device_source("events.py") if model.labels else "",
        "_start()",
    ]
    source = "\n\n".join(parts)
    if arch is None:
        source = device_source("pointers.py") + _VIPER_DECORATOR.sub("", source)
        kernels = replace(kernels, cycles_per_mac=_BYTECODE_CYCLES_PER_MAC)

    mpy = compile_source(source, arch)
    names = _VIPER_FUNCTION.findall(source)
    scaling = native_scaling(model, kernels)
    bodies = {
        names.index(name): code(read_module(mpy).names, scaling)
        for name, code in kernels.machine_code.items()
    }
    mpy = replace_functions(mpy, bodies)
    functions = dict(zip(names, native_functions(mpy), strict=True))
    cycles = (graph.macs + 10 * graph.values) * kernels.cycles_per_mac
    return ModelProgram(
        title=f"The model's {engine} module",
        arch=arch,
        mpy=mpy,
        functions=functions,
        file=mpy + data + FILE_MARK,
        buffers=_buffers(kernels),
        arrays=(Buffer("the scores", 4 * graph.outputs, variable=SCORES, typecode="i"),),
        directory_bytes=kernels.directory.size,
        input_bytes=_input_bytes(model),
        expected_seconds=(cycles + _RESAMPLING_CYCLES_A_BYTE * _resampled_bytes(model)) / 160e6,
        model=model,
        engine=engine,
        kernels=kernels,
        source=source,
    )


def _input_bytes(model: Model) -> int:
    """Sound comes from its driver as int16, and a second of it in floats would take a quarter of the RAM."""
    values = model.graph.input_shape.size
    is_sound = model.quantized.conversion.passes_counts and not model.resampled and values >= _LONG_WINDOW
    return values * (2 if is_sound else 4)


def _buffers(kernels: Kernels) -> tuple[Buffer, ...]:
    weights = (Buffer(block.name, len(block.data), block.data) for block in kernels.blocks)
    return *weights, Buffer("the arena", kernels.plan.size, variable=ARENA)


def _novelty(model: Model, kernels: Kernels) -> str:
    tensor, limit = model.quantized.novelty or ("", 0)
    place = kernels.plan.tensors.get(tensor)
    numbers = {"LIMIT": limit, "AT": place.offset if place else 0, "IS_SCORE": int(not place)}
    lines = [f"_NOVELTY_{name} = const({value})" for name, value in numbers.items()]
    return "\n".join([*lines, device_source("unknown.py")])


def _internal_ram(arch: str | None) -> str:
    if arch not in ADDRESS_MAPS:
        return "_internal_buffers = dict"
    lines = [f"_{name.upper()} = {value}" for name, value in ADDRESS_MAPS[arch]._asdict().items()]
    return "\n".join([*lines, f"_RESERVER = {_reserver(arch)}", device_source("internal.py")])


@functools.cache
def _reserver(arch: str) -> tuple[bytes, bytes]:
    return around_function(compile_source("@micropython.viper\ndef reserved():\n    pass", arch))


def _constants(model: Model, kernels: Kernels, arch: str | None, data: bytes, rows: KnownRows) -> str:
    graph = model.quantized
    length, channels = graph.input_shape
    directory, levels = kernels.directory, kernels.plan.tensors[INPUT]
    numbers = {
        "_VALUES": length * channels,
        "_LEVEL_BYTES": model.probes[0].nbytes,
        "_LEVELS_AT": levels.offset if levels.size == model.probes[0].nbytes else -1,
        "_NOTES_AT": directory.notes,
        "_RECORDS_AT": directory.record(0),
        "_DIRECTORY_BYTES": directory.size,
        **{f"_{note.name}": note.value for note in Note},
        "_CHANNELS": channels,
        "_OUTPUTS": graph.outputs,
        "_ONE_OUTPUT": int(graph.outputs == 1),
        "_RELU": int(model.task.activation == "relu"),
        "_SIGMOID": int(model.task.activation == "sigmoid"),
        "_ANSWERS_NATIVELY": int(answers_natively(model, kernels)),
        "_LONGEST_TAKE": model.lengths[-1] * model.resampled,
        "_STEPS": max(length - 1, 1),
        "_RESAMPLED_AT": kernels.plan.size - _resampled_bytes(model),
        "_CHECKED_ROW": rows.first,
        "_CHECKED_VALUES": rows.values,
        "_CHECKED_AT": rows.offset,
        "_CHECKED_BYTES": rows.size,
        "_ANSWER": len(graph.nodes),
        "_KNOWN_ANSWERS": len(model.probes),
        "_TAIL_BYTES": len(data) + len(FILE_MARK),
        "_FLOAT32": ord("f"),
        "_INT16": ord("h"),
        "_BYTEARRAY": BYTEARRAY_TYPECODE,
    }
    lines = [
        "from micropython import const",
        *(f"{name} = const({value})" for name, value in numbers.items()),
    ]
    # An array starts with three machine words: its type, its typecode and its length.
    for name, index in ("_TYPECODE_WORD", 1), ("_LENGTH_WORD", 2):
        native = f"const({index * (2 if arch == 'x64' else 1)})"
        lines.append(f"{name} = {native if arch else f'{index} * POINTER_BYTES // 4'}")
    objects = {
        "_SIZES": tuple(buffer.size for buffer in _buffers(kernels)),
        "_STAGES": tuple(map(tuple, stages(graph, kernels.plan, kernels.granules))),
        "_BY_USE": kernels.by_use,
        "_CRCS": tuple(binascii.crc32(block.data) for block in kernels.blocks),
        "_SCALE_BYTES": graph.tensors[graph.output].step.astype("<f4").tobytes(),
        "_WRONG_SIZE": f"the take must hold 1 to {model.lengths[-1]} samples of {channels} values"
        if model.resampled
        else f"the window must hold {length * channels} values: {length} samples of {channels}",
        "labels": tuple(map(str, model.labels)),
        "channel_names": tuple(map(str, model.graph.channel_names)),
        "window_length": length,
        "channels": channels,
        "resampled": model.resampled,
        "sample_rate": model.reading.rate if model.reading else None,
    }
    lines += [f"{name} = {value!a}" for name, value in objects.items()]
    return "\n".join(lines)
