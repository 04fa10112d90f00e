"""The public convolution, in PyTorch's layout."""

import numpy as np
from numpy.typing import ArrayLike

from hil.errors import InputError
from hil.graph.axes import real_array
from hil.graph.config import Padding, check_convolution, checked_padding, padded_sliding, whole_number
from hil.graph.ops.conv import correlate
from hil.graph.tensor import Shape


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int = 1,
    padding: Padding = 0,
    dilation: int = 1,
    groups: int = 1,
) -> np.ndarray:
    """Cross-correlate `(N, C_in, L)` with `(C_out, C_in / groups, K)`, giving `(N, C_out, L_out)`.

    `x` may also be one `(C_in, L)` window, and a plain signal may go with a plain kernel.
    `padding` is the number of zeros at each end, "same" or "causal".
    """
    x, weight = real_array("x", x), real_array("weight", weight)
    if x.ndim == weight.ndim == 1:
        return conv1d(x[None], weight[None, None], bias, stride, padding, dilation, groups)[0]
    if x.ndim not in (2, 3) or weight.ndim != 3 or 0 in x.shape[-2:] or weight.size == 0:
        raise InputError(
            "conv1d takes x as (N, C_in, L) and weight as (C_out, C_in / groups, K), "
            f"not {x.shape} and {weight.shape}."
        )
    if x.ndim == 2:
        return conv1d(x[None], weight, bias, stride, padding, dilation, groups)[0]

    source = Shape(x.shape[2], x.shape[1])
    filters, group_channels, size = weight.shape
    groups = whole_number("groups", groups)
    sliding = padded_sliding(
        source.length,
        size,
        whole_number("stride", stride),
        whole_number("dilation", dilation),
        checked_padding("padding", padding),
    )
    check_convolution("conv1d", source, filters, sliding, groups)
    if group_channels * groups != source.channels:
        raise InputError(
            f"conv1d: weight {weight.shape} with groups = {groups} reads {group_channels * groups} channels, "
            f"but x {x.shape} has {source.channels}. x must be (N, C_in, L)."
        )
    y = correlate(x.swapaxes(1, 2), weight.swapaxes(1, 2), sliding, groups)
    if bias is not None:
        bias = real_array("bias", bias)
        if bias.shape != (filters,):
            raise InputError(f"conv1d: bias must be ({filters},), one value a filter, not {bias.shape}.")
        y = y + bias
    return np.ascontiguousarray(y.swapaxes(1, 2))
