"""Users' arrays, in either layout, as channels-last windows."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hil.errors import InputError
from hil.graph.tensor import Shape

Layout = Literal["ntc", "nct"]


def real_array(name: str, values: ArrayLike) -> np.ndarray:
    """`values` as floats that are wide enough to hold them."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} has rows of unequal length. Give a rectangular array.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype.name}.")
    return array.astype(np.result_type(array, np.float32), copy=False)


def channels_last(x: np.ndarray, shape: Shape, layout: Layout | None = None) -> np.ndarray:
    """`(N, T, C)` from `(N, T, C)`, `(N, C, T)` or, for one channel, `(N, T)`."""
    length, channels = shape
    if layout not in (None, "ntc", "nct"):
        raise InputError(f'layout must be "ntc" or "nct", not {layout!r}.')
    if channels == 1 and x.shape[1:] == (length,):
        return x[:, :, None]
    is_ntc = layout != "nct" and x.shape[1:] == (length, channels)
    is_nct = layout != "ntc" and x.shape[1:] == (channels, length)
    if is_ntc and is_nct and length > 1:
        raise InputError(
            f"Windows of {length} steps and {channels} channels look the same either way round. "
            'Give the layout: "ntc" for (N, T, C) or "nct" for (N, C, T).'
        )
    if not (is_ntc or is_nct):
        forms = {"ntc": f"(N, {length}, {channels})", "nct": f"(N, {channels}, {length})"}
        wanted = forms[layout] if layout else " or ".join(forms.values())
        raise InputError(f"The model takes {length} steps of {channels} channels as {wanted}, not {x.shape}.")
    return x if is_ntc else x.swapaxes(1, 2)
