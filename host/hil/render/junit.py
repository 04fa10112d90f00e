"""A report as JUnit XML: one test case a check."""

from xml.etree import ElementTree

from hil.formats.report import COMPLETES, Report
from hil.printable import printable
from hil.render import tables


def render_junit(report: Report) -> bytes:
    # GitLab merges cases of one name and class, so the class tells the runs of a job apart.
    name = f"hil.{report.model.name}.{report.engine}.{report.target.kind}"
    errors = sum(check.name == COMPLETES and not check.passed for check in report.checks)
    totals = {
        "tests": len(report.checks),
        "failures": sum(not check.passed for check in report.checks) - errors,
        "errors": errors,
        "time": f"{report.seconds:.3f}",
    }
    root = ElementTree.Element("testsuites", {key: str(value) for key, value in totals.items()}, name="hil")
    suite = _add(root, "testsuite", name=name, skipped=0, **totals)

    properties = _add(suite, "properties")
    results = [(line.topic, f"{line.value} {line.basis}") for line in tables.headlines(report)]
    for topic, value in dict(results + tables.setup(report)).items():
        _add(properties, "property", name=topic, value=value)

    dumps = [f"{event}\n{dump}" for event, dump in tables.events(report)]
    for check in report.checks:
        case = _add(suite, "testcase", classname=name, name=check.name, time=0)
        if check.passed:
            _add(case, "system-out", check.detail)
        elif check.name == COMPLETES:
            _add(case, "error", "\n".join([check.detail, *dumps]), message=check.detail, type="error")
        else:
            _add(case, "failure", check.detail, message=check.detail, type="failure")
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"


def _add(parent: ElementTree.Element, tag: str, text: str = "", /, **fields: object) -> ElementTree.Element:
    """XML has no way to write most control characters, so they are spelled out."""
    element = ElementTree.SubElement(
        parent, tag, {key: printable(str(value)) for key, value in fields.items()}
    )
    element.text = printable(text)
    return element
