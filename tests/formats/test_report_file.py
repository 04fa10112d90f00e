import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hil.errors import InputError
from hil.formats import report_file
from hil.formats.report_file import read_report
from hil.gate.gating import Gate
from hil.render.markdown import render_markdown
from support.reports import WrongEmu, classifier, report

FORMAT_1 = Path(__file__).with_name("report_format1.json")
"""Never write this file again: it stands for the reports that users keep."""


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def test_a_report_of_format_1_opens_whole():
    kept, read = json.loads(FORMAT_1.read_bytes()), msgspec.to_builtins(read_report(FORMAT_1))
    found = dict(leaves(read))
    assert {path: found[path] for path, _ in leaves(kept)} == dict(leaves(kept))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_that_powershell_redirected_opens(tmp_path, encoding):
    (tmp_path / "report.json").write_text(FORMAT_1.read_text("utf-8"), encoding)
    assert read_report(tmp_path) == read_report(FORMAT_1)


def test_a_mismatch_on_nan_opens(tmp_path):
    written = report(classifier, WrongEmu)
    written.vectors.first_mismatch.device = written.vectors.first_mismatch.signal[0][0] = float("nan")
    (tmp_path / "report.json").write_bytes(msgspec.json.encode(written))
    assert read_report(tmp_path).vectors.first_mismatch.device is None


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b"", "damaged"),
        (FORMAT_1.read_bytes()[:900], "damaged"),
        (b"PK\x03\x04\xff\xfe", "not JSON"),
        (b"[" * 100_000, "damaged"),
        (FORMAT_1.read_bytes().replace(b'"macs": ', b'"macs": ' + b"9" * 400), "digits"),
        (FORMAT_1.read_bytes().replace(b'"name": "', b'"name": "\\ud800'), "damaged"),
        (b"[]", "not a report"),
        (b'{"format": "1"}', "not a report"),
        (b'{"format": 1}', "missing required field"),
        (b'{"format": 2}', "Upgrade hil"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, words):
    if content is not None:
        (tmp_path / "old.json").write_bytes(content)
    with pytest.raises(InputError, match=words) as caught:
        read_report(tmp_path / "old.json")
    assert "old.json" in str(caught.value)


def test_a_huge_file_is_refused(monkeypatch):
    monkeypatch.setattr(report_file, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        read_report(FORMAT_1)


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, 0, -1, "", [], {}, float("nan"), float("inf"), 10**400, "\ud800"]))
def test_damage_to_any_field_gives_a_message_or_a_sound_verdict(tmp_path_factory, data, junk):
    fields = msgspec.to_builtins(report())
    fields |= {"outputs": None, "first_kernels": []}
    *parents, last = data.draw(st.sampled_from([path for path, _ in leaves(fields)]))
    holder = fields
    for key in parents:
        holder = holder[key]
    holder[last] = junk
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(fields))
    try:
        gated = Gate(baseline=path).apply(report())
    except InputError:
        return
    assert gated.baseline.slowdown == 0
    assert "Passed" in render_markdown(gated)
