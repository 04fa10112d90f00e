"""Jobs on all cores, with results that do not depend on how many there are."""

import logging
import signal
from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from hil.progress import Progress

_Result = TypeVar("_Result")
_IDLE_SECONDS = 30


def on_all_cores(task: str, jobs: Sequence[Callable[[], _Result]], progress: Progress) -> list[_Result]:
    """Each job's result, in order. The processes never import the user's script, and an error ends them."""
    running = Parallel(
        n_jobs=-1,
        batch_size=1,
        return_as="generator",
        idle_worker_timeout=_IDLE_SECONDS,
        # Ctrl-C reaches them too, and is for this process to act on.
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    results: list[_Result] = []
    progress(task, 0, len(jobs))
    for result in running(delayed(_quietly)(job) for job in jobs):
        results.append(result)
        progress(task, len(results), len(jobs))
    return results


def _quietly(job: Callable[[], _Result]) -> _Result:
    """With one core, jobs run in the caller's process, where their notices would show."""
    log = logging.getLogger("hil")
    was_disabled, log.disabled = log.disabled, True
    try:
        with threadpool_limits(1):
            return job()
    finally:
        log.disabled = was_disabled
