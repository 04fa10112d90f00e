"""Runs a file in its own runtime. That is native code, which damage can crash, so it gets its own process."""

import io
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files import PathLike

_SECONDS = 120


def run_original(path: Path, runtime: str, batches: np.ndarray) -> np.ndarray:
    """The real outputs for each of the real inputs in `batches`, by "onnxruntime" or "LiteRT"."""
    given = io.BytesIO()
    np.save(given, batches.astype(np.float32))
    command = [sys.executable, "-P", "-m", __name__, runtime, str(path)]
    try:
        done = subprocess.run(command, input=given.getvalue(), capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{runtime} did not finish {path} in {_SECONDS} s. Give fewer windows.") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it crashed"
        raise InputError(f"{runtime} can't run {path} to compare with ({said}). Export it again.")
    return np.load(io.BytesIO(done.stdout))


def _onnxruntime(path: PathLike, shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Its fused int8 kernels saturate on some processors. Unfused, the nodes mean what ONNX says.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    source, *means = session.get_inputs()
    zeros = {mean.name: np.zeros(mean.shape, np.float32) for mean in means}
    return lambda batch: session.run(None, {source.name: batch, **zeros})[0]


def litert(path: PathLike, shape: tuple[int, ...]) -> Callable[[np.ndarray], np.ndarray]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=Path(path).read_bytes(), experimental_op_resolver_type=kernels)
    (source,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.resize_tensor_input(source["index"], shape)
    interpreter.allocate_tensors()

    def run(batch: np.ndarray) -> np.ndarray:
        scale, zero = source["quantization"]
        if scale:
            levels = np.iinfo(source["dtype"])
            batch = np.clip(np.rint(batch / scale) + zero, levels.min, levels.max)
        interpreter.reset_all_variables()
        interpreter.set_tensor(source["index"], batch.astype(source["dtype"]))
        interpreter.invoke()
        scale, zero = output["quantization"]
        return (interpreter.get_tensor(output["index"]).astype(np.float32) - zero) * (scale or 1)

    return run


def _main(runtime: str, path: str) -> None:
    batches = np.load(io.BytesIO(sys.stdin.buffer.read()))
    run = {"onnxruntime": _onnxruntime, "LiteRT": litert}[runtime](path, batches.shape[1:])
    results = io.BytesIO()
    np.save(results, np.array([run(batch) for batch in batches]))
    sys.stdout.buffer.write(results.getvalue())


if __name__ == "__main__":
    _main(*sys.argv[1:])
