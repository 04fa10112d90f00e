"""Time and memory of `load_dataset` on CSV logs of two sizes, beside `pandas.read_csv` on the same file.

    python tests/benchmarks/reading.py [MEGABYTES]

Each figure comes from a process of its own: its CPU time, imports included, and its peak memory. Both
readers have their bytecode cached, as installed packages do. `hil` is all of `load_dataset`: reading, the
leak check, the split and the windows. The smaller file is read five times. The leak check is also timed
alone, on the log's samples and on as many in shuffled windows that overlap by half.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.data.overlap import find_overlaps

READERS = {
    "hil": "from hil.data.load import load_dataset; load_dataset(sys.argv[1])",
    "pandas": "import pandas; pandas.read_csv(sys.argv[1])",
}
REPORT = "u = resource.getrusage(resource.RUSAGE_SELF); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
RUN_ROWS = 20_000


def write_log(path, megabytes):
    """A time column, six channels and a label that changes every 20,000 rows. Returns the number of rows."""
    rng = np.random.default_rng(0)
    text = io.StringIO()
    np.savetxt(text, rng.normal(0, 4, (200_000, 3)), fmt="%.4f", delimiter=",")
    halves = np.array(text.getvalue().splitlines(), object)
    with path.open("w") as file:
        file.write("time_ms,ax,ay,az,gx,gy,gz,label\n")
        rows = 0
        while file.tell() < megabytes * 1e6:
            label = ("idle", "walk", "run")[rows // RUN_ROWS % 3]
            pairs = enumerate(rng.choice(halves, (RUN_ROWS, 2)).tolist(), rows)
            file.writelines(f"{index},{left},{right},{label}\n" for index, (left, right) in pairs)
            rows += RUN_ROWS
    return rows


def measure(reader, path):
    """CPU seconds and peak megabytes."""
    code = f"import resource, sys; {READERS[reader]}; {REPORT}"
    cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(path.parent)}
    seconds, peak = subprocess.check_output([sys.executable, "-c", code, path], text=True, env=cached).split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def compare(path, megabytes):
    """Prints both readers' figures, and returns the seconds of `hil`."""
    (ours, our_peak), (theirs, their_peak) = (measure(reader, path) for reader in READERS)
    print(
        f"{megabytes:5.0f} MB: hil {ours:.2f} s, {our_peak:.0f} MB; pandas {theirs:.2f} s, "
        f"{their_peak:.0f} MB; {ours / theirs:.2f} times the time"
    )
    return ours


def time_leak_check(rows):
    """CPU seconds for recordings that share nothing, and for windows that all overlap."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((rows, 6), np.float32)
    windows = sliding_window_view(values[: rows // 2], (128, 6))[::64, 0]
    seconds = []
    for recordings in np.split(values, rows // RUN_ROWS), list(rng.permutation(windows)):
        start = time.process_time()
        overlaps = find_overlaps(recordings)
        overlaps.spread(np.arange(overlaps.origins[-1]) < rows // 5)
        seconds.append(time.process_time() - start)
    return seconds


def main():
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    times, sizes = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        write_log(path, 3)
        for reader in READERS:
            measure(reader, path)
        for megabytes, repeats in (largest / 10, 5), (largest, 1):
            sizes.append(write_log(path, megabytes))
            times.append([np.median([compare(path, megabytes) for _ in range(repeats)])])
    # Last, since a child's peak memory starts from its parent's.
    for row, rows in zip(times, sizes, strict=True):
        row += time_leak_check(rows)
        print(f"{rows:,} samples: leak check {row[1]:.2f} s, and {row[2]:.2f} s as overlapping windows")
    growth = ", ".join(f"{each:.1f}" for each in np.divide(times[1], times[0]))
    print(f"{sizes[1] / sizes[0]:.1f} times the samples take {growth} times as long, in the same order.")


if __name__ == "__main__":
    main()
