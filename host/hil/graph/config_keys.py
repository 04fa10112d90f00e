"""A config's keys: their names and defaults, and the checks of their values."""

import difflib
import numbers
import reprlib
from typing import Any, Literal, TypeVar

import numpy as np

from hil.errors import InputError
from hil.graph.cells import CELLS, CellName
from hil.graph.size_limits import MAX_BLOCKS, MAX_TENSOR_VALUES

Padding = int | Literal["same", "causal"]
_Choice = TypeVar("_Choice", bound=str)

REQUIRED = ("signal_length", "filters")
_ALIASES = {"out_channels": "filters", "kernel_sizes": "kernels"}
_RECURRENT_UNITS = 32
DATA_KEYS = ("signal_length", "in_channels", "num_classes", "outputs")
FRONT_END_KEYS = ("frontend", "sample_rate", "frame_length", "frame_hop", "frame_bins")
DEFAULTS = {
    "in_channels": 1,
    "num_classes": 3,
    "outputs": None,
    "kernels": 3,
    "strides": 1,
    "paddings": 0,
    "dilations": 1,
    "groups": 1,
    "pool_size": 2,
    "fc_units": 32,
    "use_softmax": True,
    "global_pool": None,
    "batch_norm": False,
    "recurrent": None,
    "recurrent_units": None,
    "bidirectional": None,
    **dict.fromkeys(FRONT_END_KEYS),
}


def check_against_data(keys: dict[str, Any], from_data: dict[str, int]) -> None:
    """Refuse config keys that contradict the data's signal_length, in_channels, num_classes or outputs."""
    rivals = {"num_classes": "outputs", "outputs": "num_classes"}
    for name, value in from_data.items():
        for given in (name, rivals.get(name)):
            if given in keys and (given, keys[given]) != (name, value):
                raise InputError(
                    f"The config has {given} = {reprlib.repr(keys[given])}, but the data has "
                    f"{name} = {value}. Correct the key, or leave it out of the config file."
                )


def whole_number(place: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{place} must be a whole number, not {reprlib.repr(value)}.")
    if not least <= int(value) <= MAX_TENSOR_VALUES:
        raise InputError(f"{place} must be from {least} to {MAX_TENSOR_VALUES:,}, not {reprlib.repr(value)}.")
    return int(value)


def checked_padding(place: str, value: Any) -> Padding:
    if not isinstance(value, str):
        return whole_number(place, value, least=0)
    named: dict[str, Padding] = {"same": "same", "causal": "causal", "valid": 0}
    if value.lower() not in named:
        raise InputError(f'{place} must be a number, "same" or "causal", not {reprlib.repr(value)}.')
    return named[value.lower()]


def canonical_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Spell aliases one way, and drop keys that are set to None."""
    known = [*REQUIRED, *DEFAULTS, *_ALIASES]
    for name in keys:
        if name not in known:
            near = difflib.get_close_matches(name.lower(), known, n=1)
            remedy = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(known)}."
            raise InputError(f"Unknown config key {reprlib.repr(name)}. {remedy}")
    keys = {name: value for name, value in keys.items() if value is not None}
    for first, second in (*_ALIASES.items(), ("num_classes", "outputs")):
        if first in keys and second in keys:
            raise InputError(f"The config has both {first} and {second}. Keep one.")
    return {_ALIASES.get(name, name): value for name, value in keys.items()}


def checked_head(keys: dict[str, Any]) -> tuple[int | None, int | None]:
    if keys["outputs"] is not None:
        return None, whole_number("outputs", keys["outputs"])
    classes = whole_number("num_classes", keys["num_classes"])
    if classes == 1:
        raise InputError("num_classes must be at least 2. For regression, write outputs = 1 in its place.")
    return classes, None


def checked_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {reprlib.repr(value)}.")
    return value


def checked_choice(name: str, value: Any, choices: tuple[_Choice, ...]) -> _Choice | None:
    chosen = next((each for each in choices if isinstance(value, str) and value.lower() == each), None)
    if value is not None and chosen is None:
        listed = " or ".join(f'"{each}"' for each in choices)
        raise InputError(f"{name} must be {listed}, or left out, not {reprlib.repr(value)}.")
    return chosen


def checked_recurrence(keys: dict[str, Any]) -> tuple[CellName | None, tuple[int, ...] | None, bool | None]:
    cell, units = checked_choice("recurrent", keys["recurrent"], tuple(CELLS)), keys["recurrent_units"]
    both = keys["bidirectional"] is not None and checked_flag("bidirectional", keys["bidirectional"])
    if cell is None:
        if both or units is not None:
            name = "bidirectional" if both else "recurrent_units"
            raise InputError(f'The config has {name} but no recurrent. Add recurrent = "lstm" or "gru".')
        return None, None, None
    listed = units if is_list(units) else [_RECURRENT_UNITS if units is None else units]
    if not 1 <= len(listed) <= MAX_BLOCKS:
        raise InputError(f"recurrent_units lists {len(listed)} layers. Give from 1 to {MAX_BLOCKS}.")
    return cell, tuple(whole_number("recurrent_units", each) for each in listed), both


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def per_block(name: str, value: Any, count: int) -> list[tuple[str, Any]]:
    """Each block's value, with the words that name it in an error."""
    if not is_list(value):
        return [(name, value)] * count
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} values, but filters has {count} blocks. Give one a block.")
    return [(f"Block {i + 1}: {name}", item) for i, item in enumerate(value)]
