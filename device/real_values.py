# A regression's answer, where the engine doesn't give it. It stands below runtime.py in such a module.
# These are viper functions because a call of bytecode takes several times as long.


@micropython.viper
def _regression() -> object:
    if _ONE_OUTPUT:
        value = 0.0 if _RELU and int(scores[0]) < 0 else _SCALES[0] * scores[0]
        return _sigmoid(value) if _SIGMOID else value
    return list(map(_sigmoid, _values())) if _SIGMOID else _values()


@micropython.viper
def _regress(window: object) -> object:
    _predict(window)
    return _regression()


@micropython.viper
def _run_regression(directory: object, first: object, last: object) -> object:
    _run(directory, first, last)
    return _regression()
