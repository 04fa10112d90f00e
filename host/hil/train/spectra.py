"""Training windows as the front end's levels, computed once, in the integers that the device will compute."""

from dataclasses import replace

import numpy as np

from hil.data.dataset import Windows
from hil.graph.config import CNN1DConfig
from hil.graph.network import FloatGraph
from hil.graph.operators import in_batches
from hil.graph.ops.spectrum import STEP
from hil.graph.ops.to_levels import Normalise
from hil.graph.tensor import HIGHEST, LOWEST, RAW
from hil.progress import Progress
from hil.train.augment_spectra import DECIBEL, Sounds, varied_vibration
from hil.train.batches import Batch, Examples

_CHUNK_VALUES = 1 << 19
_NOISE_FRAMES, _NOISE_COUNTS = 1024, 64
_FAINTEST_COUNTS = {"mel": 2, "spectrum": 0.25}
"""The floor is no lower than white noise of this size. In sound it hides how quiet samples were rounded."""
_QUIETER, _LOUDER = 20 * DECIBEL, 10 * DECIBEL
"""How far beyond the training data the levels reach."""
_SAMPLED_FRAMES = 1 << 15


class SpectrumBatches(Examples):
    def __init__(
        self,
        train: Windows,
        config: CNN1DConfig,
        view: Normalise,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        super().__init__(train, config.num_classes or 0, rng)
        assert config.front_end
        self.normalisation, conversion = view, view.quantize_wide(train.x)
        spectrum = config.front_end.spectrum(config.in_channels)
        spectrum = replace(spectrum, zero=0 * spectrum.zero)
        twin = spectrum.for_samples(conversion.outputs(config.skeleton.tensors[RAW])[0])

        self._levels, done = np.empty((len(train), *config.block_input), np.int16), 0
        for windows in in_batches(train.x, max(1, _CHUNK_VALUES // train.x[0].size)):
            self._levels[done : done + len(windows)] = twin.unclamped(conversion.to_levels(windows))
            progress("Spectra", done := done + len(windows), len(train))
        length = spectrum.frame_length + spectrum.hop * (_NOISE_FRAMES - 1)
        hiss = twin.unclamped(np.rint(rng.normal(0, _NOISE_COUNTS, (1, length, config.in_channels))))[0]
        fainter = _NOISE_COUNTS / _FAINTEST_COUNTS[config.front_end.frontend]
        faintest = hiss.mean(axis=0) - 20 * DECIBEL * np.log10(fainter)
        self._zero, floor = zero_and_floor(self._levels, faintest)
        self._spectrum = replace(spectrum, zero=(self._zero + twin.offset).astype(np.float32), floor=floor)
        self._sounds = None
        if config.front_end.frontend == "mel":
            self._sounds = Sounds(self._levels, train, hiss, faintest, config.in_channels)

    def draw(self, strength: float = 0) -> Batch:
        chosen, targets = self._next()
        x = self._levels[chosen].astype(np.float32)
        if strength and self._sounds:
            x, targets = self._sounds.varied(x, chosen, targets, self._rng, strength)
        elif strength:
            x = varied_vibration(x, self._rng, strength)
        x -= self._zero
        return STEP * x.clip(self._spectrum.floor, HIGHEST), targets

    def fed(self, graph: FloatGraph) -> FloatGraph:
        first, *others = graph.layers
        return super().fed(graph).with_layers([replace(first, op=self._spectrum), *others])


def zero_and_floor(levels: np.ndarray, faintest: np.ndarray) -> tuple[np.ndarray, int]:
    """Each band's range starts a little below its quiet frames, and level 0 is near the mean of all bands."""
    frames = levels.reshape(-1, levels.shape[2])
    some = frames[:: len(frames) // _SAMPLED_FRAMES + 1]
    top = frames.max(axis=0) + _LOUDER
    low = np.maximum(np.quantile(some, 0.01, axis=0) - _QUIETER, faintest)
    low = np.ceil(np.maximum(low, top - (HIGHEST - LOWEST)))
    depth = max(np.maximum(some - low, 0).mean(), (top - low).max() - HIGHEST)
    floor = max(LOWEST, -round(depth))
    return (low - floor).astype(np.float32), floor
