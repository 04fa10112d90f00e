"""The files other than the page, read back by parsers that we did not write."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hil.errors import InputError
from hil.formats.report import Check
from hil.formats.report_file import read_report
from hil.gate.gating import Gate
from hil.printable import printable
from hil.render.benchmark import benchmark_entries
from hil.render.folder import write_reports
from hil.render.junit import render_junit
from hil.render.markdown import render_markdown
from support.reports import FILES, CrashingEmu, WrongEmu, classifier, on_board, regressor, report, slowed

awkward = st.text(
    st.sampled_from("\\`*_[]()<>|~&#$@:!;-\"'\n\x00\x1b\ud800é日 a1") | st.characters(), max_size=30
)


@pytest.fixture(autouse=True)
def no_step_summary(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


@pytest.mark.parametrize(
    "run", [(classifier,), (regressor,), (classifier, WrongEmu), (classifier, CrashingEmu)]
)
@pytest.mark.slow
def test_every_outcome_gets_five_files_and_reads_back_whole(tmp_path, run):
    written = report(*run)
    write_reports(written, tmp_path / "new" / "folder")
    assert tuple(sorted(path.name for path in (tmp_path / "new" / "folder").iterdir())) == FILES
    assert read_report(tmp_path / "new" / "folder") == written


def test_the_summary_is_appended_to_the_step_summary(tmp_path, monkeypatch):
    step = tmp_path / "step.md"
    step.write_text("earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(step))
    write_reports(report(), tmp_path)
    assert step.read_bytes() == b"earlier\n" + (tmp_path / "summary.md").read_bytes()

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path))
    with pytest.raises(InputError, match="GITHUB_STEP_SUMMARY"):
        write_reports(report(), tmp_path)


def test_junit_has_a_case_for_each_check():
    gated = Gate(baseline=report(), min_accuracy=0.1).apply(slowed(report(), 1.2))
    root = ElementTree.fromstring(render_junit(gated))
    cases = {case.get("name"): case[0] for case in root.iter("testcase")}
    assert {name: result.tag for name, result in cases.items()} == {
        "outputs equal the reference": "system-out",
        "memory intact": "system-out",
        **dict.fromkeys(("outputs vary", "finds every class", "better than a guess"), "system-out"),
        **dict.fromkeys(("fits a board", "accuracy"), "system-out"),
        "latency against the baseline": "failure",
        **dict.fromkeys(("memory against the baseline", "quality against the baseline"), "system-out"),
    }
    assert "conv2 grew the most" in cases["latency against the baseline"].text
    for element in root, root[0]:
        assert [element.get(key) for key in ("tests", "failures", "errors")] == ["10", "1", "0"]


def test_junit_calls_a_crash_an_error_and_keeps_the_dump():
    root = ElementTree.fromstring(render_junit(report(classifier, CrashingEmu)))
    assert (root.get("errors"), root.get("failures")) == ("1", "0")
    assert "Backtrace: 0x40381f29 <&>" in root.find(".//error").text


@settings(max_examples=60)
@given(awkward)
def test_any_text_survives_junit(text):
    written = report()
    written.model.name = text
    written.add_check(Check(name="mine", passed=False, detail=text))
    failure = ElementTree.fromstring(render_junit(written)).find(".//failure")
    assert failure.get("message") == (failure.text or "") == printable(text)


@settings(max_examples=60)
@given(awkward)
def test_any_text_stays_text_in_markdown(text):
    def shape(name):
        written = report()
        written.model.name = written.layers[0].name = name
        written.add_check(Check(name="mine", passed=False, detail=name))
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(render_markdown(written))
        inline = [child for token in tokens for child in token.children or ()]
        markup = [token.type for token in tokens + inline if token.type != "text" and token.content != "<br>"]
        words = "".join("\n" if token.content == "<br>" else token.content for token in inline)
        return markup, words.count(printable(name))

    assert shape(f"Q{text}Z") == shape("QZ")


def test_benchmark_entries_hold_no_time_from_the_pc():
    on_pc = report()
    on_pc.target = type(on_pc.target)(kind="sim")
    before = benchmark_entries(on_pc)
    on_pc.latency_us.median *= 3
    on_pc.latency_us.repeats = [1e6]
    assert benchmark_entries(on_pc) == before

    values = {entry["name"]: entry["value"] for entry in json.loads(json.dumps(before))}
    assert values["model viper: ESP32-S3 cycles, modelled"] == on_pc.esp32s3["viper"].cycles
    assert values["model viper: error rate"] == pytest.approx(100 - 100 * on_pc.quality.device, abs=1e-3)
    assert len(values) == len(before)
    assert all(
        {"name", "unit", "value"} <= set(entry) <= {"name", "unit", "value", "range", "extra"}
        for entry in before
    )


def test_a_boards_benchmark_entry_has_its_spread():
    entry = benchmark_entries(on_board([99, 100, 101]))[0]
    assert (entry["name"], entry["value"], entry["range"]) == (
        "model viper: predict, measured on the board",
        100,
        "± 2.97",
    )
