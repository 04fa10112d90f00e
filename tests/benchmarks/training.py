"""Training speed beside PyTorch on the CPU, and how it grows with the data.

    python tests/benchmarks/training.py DATA_FOLDER

Needs `hil` and `torch` in one environment. Both sides get the same network, initial weights, batches, loss,
AdamW settings and one thread; only hil also takes the time to make its steps orthogonal. PyTorch runs eagerly
with its fused optimiser, and pools before batch norm and ReLU as hil does. Imports are inside the functions,
so that PyTorch's timed command does not load hil.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

RUL = {
    "signal_length": 30,
    "in_channels": 17,
    "outputs": 1,
    "filters": [64, 128, 64],
    "paddings": 1,
    "pool_size": 1,
    "global_pool": "avg",
}
RUL_RECURRENT = RUL | {
    "filters": [32, 32, 32],
    "batch_norm": True,
    "global_pool": None,
    "recurrent_units": 24,
    "bidirectional": True,
    "fc_units": 0,
}


def torch_layers(config, network):
    """The network as (name in torch.nn, arguments) pairs, and its weights in PyTorch's order."""
    layers = []
    for block in config.blocks:
        window = block.sliding
        padding = window.pad_left
        if window.pad_left != window.pad_right:
            layers.append(("ConstantPad1d", ((window.pad_left, window.pad_right), 0.0)))
            padding = 0
        sizes = block.source.channels, block.filters, window.size
        layers.append(
            ("Conv1d", (*sizes, window.stride, padding, window.dilation, block.groups, not config.batch_norm))
        )
        layers += [("MaxPool1d", (block.pool,))] * (block.pool > 1)
        layers += [("BatchNorm1d", (block.filters,))] * config.batch_norm
        layers.append(("ReLU", (True,)))
    for directions in config.recurrents:
        op = next(iter(directions.values()))
        layers.append((op.cell.upper(), (op.input_weight.shape[1], op.units, len(directions), op.every_step)))
    if config.global_pool:
        layers.append((f"Adaptive{config.global_pool.title()}Pool1d", (1,)))
    layers.append(("Flatten", ()))
    features = config.features.size
    for units in config.dense_units:
        layers += [("Linear", (features, units)), ("ReLU", (True,))]
        features = units
    weights = [s.weight.value.swapaxes(1, 2).copy() for s in network.stages if hasattr(s, "sliding")]
    states = [
        [
            array
            for op in s.trained()
            for array in (op.input_weight, op.state_weight, op.input_bias, op.state_bias)
        ]
        for s in network.stages
        if hasattr(s, "trained")
    ]
    return layers[:-1], weights, states


def torch_module(name, arguments, states):
    import torch

    if name not in ("LSTM", "GRU"):
        return getattr(torch.nn, name)(*arguments)
    inputs, units, directions, every_step = arguments

    class Recurrent(getattr(torch.nn, name)):
        def forward(self, x):
            steps, final = super().forward(x.permute(2, 0, 1))
            final = final[0] if name == "LSTM" else final
            return steps.permute(1, 2, 0) if every_step else final.transpose(0, 1).flatten(1)

    module = Recurrent(inputs, units, bidirectional=directions == 2)
    for parameter, values in zip(module.parameters(), next(states), strict=True):
        parameter.data = torch.from_numpy(values).clone()
    return module


def torch_stepper(layers, weights, states, classifies, adamw):
    import torch

    torch.set_num_threads(1)
    states = iter(states)
    model = torch.nn.Sequential(*(torch_module(name, arguments, states) for name, arguments in layers))
    weighted = [m for m in model if isinstance(m, torch.nn.Conv1d | torch.nn.Linear)]
    for module, weight in zip(weighted, weights, strict=True):
        module.weight.data = torch.from_numpy(weight).reshape(module.weight.shape).clone()
        if module.bias is not None:
            module.bias.data.zero_()
    decaying, others = ([p for p in model.parameters() if (p.ndim > 1) == flag] for flag in (True, False))
    groups = [{"params": decaying}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(groups, **adamw, fused=True)
    loss = torch.nn.functional.cross_entropy if classifies else torch.nn.functional.mse_loss

    def step(x, targets, rate):
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.zero_grad()
        scores = model(torch.from_numpy(x))
        loss(scores, torch.from_numpy(targets)).backward()
        optimiser.step()
        return scores

    return model, step


def torch_command(job_file, test_file, output):
    """A plain PyTorch script's whole job. Its batches come ready made, and it quantizes nothing."""
    import torch

    network, batches, mean, std = pickle.loads(Path(job_file).read_bytes())
    model, step = torch_stepper(*network)
    for batch in batches:
        step(*batch)
    table = np.loadtxt(test_file, np.float32)
    with torch.no_grad():
        answers = model.eval()(torch.from_numpy((table[:, None, 1:] - mean) / std)).argmax(dim=1).numpy()
    torch.save(model.state_dict(), output)
    print(np.mean(answers == (table[:, 0] > 0)))


def torch_network(config):
    """What `torch_stepper` needs to start where hil does with seed 0."""
    from hil.train.optimiser import BETAS, EPSILON
    from hil.train.trainable import Network
    from hil.train.trainer import WEIGHT_DECAY

    adamw = {"betas": BETAS, "eps": EPSILON, "weight_decay": WEIGHT_DECAY}
    return *torch_layers(config, Network(config, seed=0)), config.outputs is None, adamw


def recorded_training(data, config, steps):
    """The batches that hil draws with seed 0, in its layout and in PyTorch's, and its normalisation."""
    from hil.train.fit import fit
    from hil.train.trainer import Trainer

    with mock.patch.object(Trainer, "step", autospec=True, side_effect=Trainer.step) as step:
        graph = fit(data.train, data.labels, config=config, steps=steps)
    ours = [call.args[1:] for call in step.call_args_list]
    theirs = [(np.ascontiguousarray(x.swapaxes(1, 2)), targets, rate) for x, targets, rate in ours]
    return ours, theirs, graph.normalisation.mean, graph.normalisation.std


def load(folder, name):
    """The data, and the network that hil chooses for it."""
    from hil.data.load import load_dataset
    from hil.train.default_network import choose_config
    from hil.train.fit import data_keys

    data = load_dataset(folder / name)
    return data, choose_config(**data_keys(data.train, data.labels))


def compare_steps(folder):
    from threadpoolctl import threadpool_limits

    from hil.graph.config import CNN1DConfig
    from hil.train.optimiser import AdamW
    from hil.train.trainer import Trainer

    engines, _ = load(folder, "cmapss")
    cases = {"FordA": load(folder, "FordA"), "rul.toml": (engines, CNN1DConfig(**RUL))}
    for cell in "lstm", "gru":
        cases[f"three convolutions and a bi{cell}"] = engines, CNN1DConfig(**RUL_RECURRENT, recurrent=cell)
    for name, (data, config) in cases.items():
        ours, theirs, *_ = recorded_training(data, config, steps=200)
        our_step, (_, torch_step) = Trainer(config, seed=0).step, torch_stepper(*torch_network(config))
        with mock.patch("hil.train.trainer.Muon", AdamW):
            plain_step = Trainer(config, seed=0).step
        with threadpool_limits(1):
            # PyTorch learns two biases where one would do, so its recurrent layers go their own way.
            for step in range(1 if config.recurrent else 3):
                np.testing.assert_allclose(
                    plain_step(*ours[step]), torch_step(*theirs[step]).detach(), atol=1e-3
                )
            pairs = [
                (step_ms(our_step, ours[start : start + 10]), step_ms(torch_step, theirs[start : start + 10]))
                for start in range(10, len(ours), 10)
            ]
        report(f"One step, {name}", pairs, "ms")


def step_ms(step, batches):
    start = time.process_time()
    for batch in batches:
        step(*batch)
    return (time.process_time() - start) * 1000 / len(batches)


def compare_commands(folder):
    data, config = load(folder, "ECG200")
    train, test = (folder / "ECG200" / f"ECG200_{part}.tsv" for part in ("TRAIN", "TEST"))
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "job")
        job.write_bytes(pickle.dumps((torch_network(config), *recorded_training(data, config, None)[1:])))
        ours = [
            Path(sys.executable).with_name("hil"),
            "train",
            train,
            "--test",
            test,
            "-o",
            Path(scratch, "m.npz"),
        ]
        script = "import sys, training; training.torch_command(*sys.argv[1:])"
        theirs = [sys.executable, "-c", script, job, test, Path(scratch, "m.pt")]
        # The first round warms the file cache.
        rounds = [(command_seconds(ours), command_seconds(theirs)) for _ in range(6)][1:]
    for clock, pairs in zip(("wall", "CPU"), np.array(rounds).transpose(2, 0, 1), strict=True):
        report(f"Whole command, ECG200, {clock} time", pairs, "s")


def command_seconds(command):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    before = os.times()
    subprocess.run(
        command,
        cwd=Path(__file__).parent,
        env=os.environ | threads,
        check=True,
        capture_output=True,
        timeout=300,
    )
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return after.elapsed - before.elapsed, cpu


def measure_scaling(folder):
    """Training and quantizing on a tenth of C-MAPSS, on all of it, and on ten copies."""
    from hil.api.models import train_model

    data, _ = load(folder, "cmapss")
    for share in (0.1, 1, 10):
        chosen = np.arange(round(len(data.train) * share)) % len(data.train)
        start = time.process_time()
        train_model(replace(data, train=data.train.take(chosen)))
        seconds = time.process_time() - start
        # Tracing slows every step, and the number of steps does not change the peak.
        tracemalloc.start()
        train_model(replace(data, train=data.train.take(chosen)), steps=100)
        _, peak = tracemalloc.get_traced_memory()
        print(f"{len(chosen):,} windows: {seconds:.1f} s, {peak / 1e6:.0f} MB with the data")
        tracemalloc.stop()


def report(title, pairs, unit):
    ours, theirs = (statistics.median(column) for column in zip(*pairs, strict=True))
    ratios = sorted(b / a for a, b in pairs)
    print(
        f"{title}: hil {ours:.2f} {unit}, PyTorch {theirs:.2f} {unit}, "
        f"{statistics.median(ratios):.2f}x faster ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


def main():
    parts = {"steps": compare_steps, "command": compare_commands, "scaling": measure_scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds ECG200, FordA and cmapss")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.folder.resolve())


if __name__ == "__main__":
    main()
