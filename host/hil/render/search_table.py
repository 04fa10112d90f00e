"""What a search tried, and what it chose, on the terminal."""

from pathlib import Path

from hil.formats.search_result import Search
from hil.render import text
from hil.render.console import facts, paragraph, say, table


def show_search(search: Search, config_path: Path | None) -> None:
    if search.tried:
        rows = (
            (
                "*" if each.config == search.config else "" if each.fits else "!",
                each.family,
                _filters(each.config),
                text.duration(each.latency_us),
                text.size(each.memory_bytes),
                f"{each.steps:,}",
                text.score(search.metric, each.quality),
            )
            for each in search.tried
        )
        header = "", "Network", "Filters", "Latency", "Memory", "Steps", text.metric_name(search.metric)
        table("Tried, on windows set aside from training", header, rows, left=3)
        fewest, most = (pick(each.windows for each in search.tried) for pick in (min, max))
        paragraph(
            "* is the choice. " * any(each.config == search.config for each in search.tried)
            + "! is too near the budget, or over it. " * (not all(each.fits for each in search.tried))
            + f"Each was scored on {fewest:,} windows, and the best again after more steps"
            + f", on {most:,}" * (most > fewest)
            + (". Each class counts alike." if search.metric == "accuracy" else ".")
        )
    say()
    time = f" of {text.duration(search.max_latency_us)}" if search.max_latency_us else ""
    room = f" of {text.size(round(search.max_ram))}" if search.max_ram else ""
    basis = f"modelled for {search.engine} at {search.mhz} MHz"
    lines = {
        "Config": config_path and f"{config_path}, with filters {_filters(search.config)}",
        "Latency": f"{text.duration(search.latency_us)}{time}, {basis}",
        "Memory": f"{text.size(search.memory_bytes)}{room}",
    }
    facts((topic, line) for topic, line in lines.items() if line)


def _filters(config: dict) -> str:
    return "-".join(map(str, config["filters"]))
