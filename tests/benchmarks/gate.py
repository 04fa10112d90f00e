"""How often the gate raises an alarm, on the simulator with every core kept busy, and what `--out` costs.

Run it as `python tests/benchmarks/gate.py`.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager

from hil.api.models import load_model
from hil.api.prepare import prepare
from hil.gate.gating import Gate
from hil.graph.config import CNN1DConfig
from hil.render.folder import write_reports
from hil.targets.connect import connect

RUNS = 50
LENGTH, LONGER = 64, 68


def run(length):
    """Build, connect and run from nothing, as each CI job does."""
    model = load_model(CNN1DConfig(signal_length=length, filters=[8, 8], fc_units=0))
    with connect(sim=True) as target:
        return prepare(model, count=16).on(target)


@contextmanager
def busy_cores():
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spinner.kill)
        yield


def main():
    baseline = run(LENGTH)
    gate = Gate(baseline=baseline)
    with busy_cores():
        for name, length in ("unchanged", LENGTH), ("longer window", LONGER):
            reports = [gate.apply(run(length)) for _ in range(RUNS)]
            gated = [report.baseline.slowdown for report in reports]
            timed = [sum(each.latency_us.repeats) / sum(baseline.latency_us.repeats) - 1 for each in reports]
            print(
                f"{name}: {sum(not report.passed for report in reports)} alarms in {RUNS} runs; "
                f"modelled {min(gated):+.2%} to {max(gated):+.2%}; "
                f"this PC's time {min(timed):+.0%} to {max(timed):+.0%}"
            )
    with tempfile.TemporaryDirectory() as folder:
        for name in "with its imports", "again":
            start = time.process_time()
            write_reports(reports[0], folder, step_summary=False)
            print(f"writing the reports, {name}: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    main()
