# How unlike the training data the last window was. It stands below runtime.py in a generated module.


@micropython.viper
def _distance(memory: object) -> int:
    "The kernel gives it less the limit, and a 64-bit machine loads that unsigned."
    return (ptr32(uint(ptr8(memory)) + _NOVELTY_AT)[0] + _NOVELTY_LIMIT) & 0x3FFFFFFF


def novelty() -> float:
    "Above 1, the last window is unlike anything in training. It is 0 for a model that can't tell."
    return _distance(scores if _NOVELTY_IS_SCORE else _arena) / _NOVELTY_LIMIT if _NOVELTY_LIMIT else 0.0
