"""Convolution under training, as matrix products."""

import numpy as np

from hil.graph.sliding import Sliding
from hil.train.stages import Parameter, Stage


class Convolution(Stage):
    """`weight` is `(C_out, K, C_in / groups)`. The bias is a stage of its own."""

    def __init__(self, weight: np.ndarray, sliding: Sliding, groups: int, is_first: bool = False) -> None:
        self.weight = Parameter(weight, decays=True)
        super().__init__(self.weight)
        self.sliding = sliding
        self.groups = groups
        self.is_first = is_first

    def forward(self, x: np.ndarray) -> np.ndarray:
        self.source_shape = x.shape
        self.patches = self._patches("input", x, self.sliding)
        return self._product("output", self.patches, self._by_group(self.weight.value), len(x))

    def backward(self, gradient: np.ndarray) -> np.ndarray:
        rows = self._split(gradient)
        np.matmul(rows.swapaxes(1, 2), self.patches, out=self._by_group(self.weight.gradient))
        if self.is_first:
            # Nothing reads the data's gradient.
            return gradient
        sliding = self.sliding
        is_plain = sliding.stride == 1 and max(sliding.pad_left, sliding.pad_right) < sliding.span
        if is_plain and 2 * gradient.shape[1] > self.source_shape[1]:
            return self._correlate_back(gradient)
        return self._scatter_back(rows)

    def _correlate_back(self, gradient: np.ndarray) -> np.ndarray:
        """With stride 1, the input's gradient is a convolution with the kernel reversed."""
        sliding = self.sliding
        reach = sliding.span - 1
        mirrored = Sliding(
            sliding.size, 1, sliding.dilation, reach - sliding.pad_left, reach - sliding.pad_right
        )
        _, size, channels = self.weight.value.shape
        kernels = self.weight.value.reshape(self.groups, -1, size, channels)[:, :, ::-1].swapaxes(1, 3)
        patches = self._patches("gradient", gradient, mirrored)
        return self._product("result", patches, kernels.reshape(self.groups, channels, -1), len(gradient))

    def _scatter_back(self, rows: np.ndarray) -> np.ndarray:
        count, length, channels = self.source_shape
        sliding = self.sliding
        # The patches have served, so their gradients can take their place.
        np.matmul(rows, self._by_group(self.weight.value), out=self.patches)
        shares = self.patches.swapaxes(0, 1).reshape(
            count, -1, self.groups, sliding.size, channels // self.groups
        )
        padded = self.buffer(
            "result", (count, sliding.pad_left + length + sliding.pad_right, channels), rows.dtype
        )
        padded.fill(0)
        taps = self._taps(padded, sliding)
        # One addition must not reach a sample twice, so go step by step or tap by tap, whichever is shorter.
        axis = 1 if shares.shape[1] < sliding.size else 3
        for target, share in zip(taps.swapaxes(0, axis), shares.swapaxes(0, axis), strict=True):
            target += share
        return padded[:, sliding.pad_left : sliding.pad_left + length]

    def _patches(self, name: str, x: np.ndarray, sliding: Sliding) -> np.ndarray:
        """The samples under the kernel, as `(groups, N * T_out, K * C / groups)`."""
        count, length, channels = x.shape
        padded = self.buffer(
            f"{name} padded", (count, sliding.pad_left + length + sliding.pad_right, channels), x.dtype
        )
        padded[:, sliding.pad_left : sliding.pad_left + length] = x
        taps = self._taps(padded, sliding)
        patches = self.buffer(f"{name} patches", taps.shape, x.dtype)
        patches[:] = taps
        return patches.reshape(count * taps.shape[1], self.groups, -1).swapaxes(0, 1)

    def _taps(self, padded: np.ndarray, sliding: Sliding) -> np.ndarray:
        """View contiguous `(N, T, C)` as `(N, T_out, groups, K, C / groups)`."""
        count, length, channels = padded.shape
        width = channels // self.groups
        each_window, each_step, each_value = (
            length * channels * padded.itemsize,
            channels * padded.itemsize,
            padded.itemsize,
        )
        shape = count, (length - sliding.span) // sliding.stride + 1, self.groups, sliding.size, width
        strides = (
            each_window,
            each_step * sliding.stride,
            each_value * width,
            each_step * sliding.dilation,
            each_value,
        )
        return np.ndarray(shape, padded.dtype, padded.data, 0, strides)

    def _product(self, name: str, patches: np.ndarray, kernels: np.ndarray, count: int) -> np.ndarray:
        shape = count, patches.shape[1] // count, self.groups * kernels.shape[1]
        y = self.buffer(name, shape, patches.dtype)
        np.matmul(patches, kernels.swapaxes(1, 2), out=self._split(y))
        return y

    def _by_group(self, weight: np.ndarray) -> np.ndarray:
        return weight.reshape(self.groups, len(weight) // self.groups, -1)

    def _split(self, y: np.ndarray) -> np.ndarray:
        """View `(N, T, C)` as `(groups, N * T, C / groups)`."""
        return y.reshape(-1, self.groups, y.shape[2] // self.groups).swapaxes(0, 1)
