"""A report as one HTML page that needs no network and runs no script."""

import jinja2
from markupsafe import Markup

from hil.formats.report import Report
from hil.printable import printable
from hil.render import tables


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hil.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    return environment.get_template("report.html").render(
        report=report,
        verdict=tables.verdict(report),
        subject=tables.subject(report),
        headlines=tables.headlines(report),
        events=tables.events(report),
        setup=tables.setup(report),
        cards=_cards(report),
    )


def _cards(report: Report) -> list:
    """Matplotlib is slow to import, and a run that never opened its model has nothing to draw."""
    if not report.model.sha256:
        return []
    from hil.render.cards import cards

    return cards(report)
