"""A report as GitHub-flavoured Markdown, for a job summary or a pull request."""

import re

from hil.formats.report import Report
from hil.printable import printable
from hil.render import change_tables, replay_text, tables
from hil.render.text import Table

# Markup, and what would start an emoji, a formula, a mention or a link.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&#$@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_MARKS = {True: "\N{WHITE HEAVY CHECK MARK}", False: "\N{CROSS MARK}"}


def render_markdown(report: Report) -> str:
    title = f"## {_MARKS[report.passed]} {tables.verdict(report)}: {_escape(tables.subject(report))}"
    checks = [
        f"- {_MARKS[check.passed]} **{_escape(check.name)}**: {_escape(check.detail)}"
        for check in report.checks
    ]
    events = [f"- Device {_escape(event)}" for event, _ in tables.events(report)]
    blocks = [title, "\n".join(checks + events)]
    if headlines := tables.headlines(report):
        blocks.append(_table(Table("", ("", "Result", ""), headlines, left=3)))
    blocks += map(_table, replay_text.tables(report))

    if baseline := report.baseline:
        changed = [change_tables.totals_table(baseline), change_tables.layers_table(baseline)]
        notes = "\n".join(f"- {_escape(note)}" for note in (*baseline.conflicts, *baseline.notes))
        unfolded = bool(baseline.slowdown or baseline.conflicts)
        blocks.append(_folded("Change from the baseline", [notes, *map(_table, changed)], unfolded))
    details = [
        tables.recall_table(report.quality),
        tables.latency_table(report),
        tables.layers_table(report),
        tables.engines_table(report),
        Table("Setup", ("", ""), tables.setup(report), left=2),
    ]
    blocks.append(_folded("Details", [_table(table) for table in details if table], unfolded=False))
    return "\n\n".join(blocks) + "\n"


def _escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", printable(text)).replace("\n", "<br>")


def _table(table: Table) -> str:
    rule = [":--" if index < table.left else "--:" for index in range(len(table.header))]
    header, *rows = ([_escape(cell) for cell in row] for row in (table.header, *table.rows))
    title = f"**{_escape(table.title)}**\n\n" if table.title else ""
    return title + "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _folded(summary: str, blocks: list[str], unfolded: bool) -> str:
    start = f"<details{' open' if unfolded else ''}><summary>{summary}</summary>"
    return "\n\n".join([start, *filter(None, blocks), "</details>"])
