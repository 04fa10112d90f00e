"""report.html in a real browser."""

import re
import shutil
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from hil.api.models import load_model
from hil.api.prepare import prepare
from hil.api.replay import replay
from hil.formats.report import unstarted
from hil.gate.gating import Gate
from hil.graph.config import CNN1DConfig
from hil.render.html import render_html
from hil.targets.emu import Emu
from hil.targets.info import TargetInfo
from support.replays import motions, session
from support.reports import CrashingEmu, WrongEmu, classifier, on_board, regressor, relabelled, report, slowed

pytestmark = pytest.mark.slow

LABELS = ("<img src=x>", "$\\frac$ &amp; 日本", "#010104 </svg>")
MOST_CARDS = ["Time per layer", "The network alone", "Engines", "Memory"]


@pytest.fixture(scope="module")
def browser():
    if not (
        program := shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    ):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report. The test fails if the page complains or asks for anything but itself."""
    page, path, requests, complaints = browser.new_page(), tmp_path / "report.html", set(), []
    page.on("request", lambda request: requests.add(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)

    def visit(shown):
        path.write_text(render_html(shown), "utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert (requests, complaints) == ({path.as_uri()}, [])


def everything():
    return Gate(baseline=slowed(report(), 0.8)).apply(report(classifier, WrongEmu))


def drawn(page):
    return page.locator(".drawing:has(svg path)").evaluate_all("all => all.map(each => each.ariaLabel)")


def test_a_replay_is_drawn_first_and_its_labels_stay_text(visit):
    model = motions()
    model = replace(model, graph=replace(model.graph, task=replace(model.task, labels=LABELS)))
    page = visit(replay(model, Emu(), session()[0]))
    assert drawn(page)[0] == "Along the recording"
    assert {"x", "y", "predicted", "event", *LABELS} <= set(
        page.locator(".wide svg text").all_text_contents()
    )
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_verdict_comes_first_and_then_every_drawing(visit):
    page = visit(everything())
    assert page.inner_text("body").startswith("Failed")
    assert "Vector 3" in page.inner_text("header")
    assert drawn(page) == [
        "Confusion matrix",
        *MOST_CARDS[:3],
        "Change from the baseline",
        "Memory",
        "Device against host",
        "First layer's kernels",
        "The failing vector",
    ]
    ids = page.locator("[id]").evaluate_all("all => all.map(each => each.id)")
    assert len(ids) == len(set(ids))


def test_a_regression_is_drawn_against_the_truth(visit):
    page = visit(report(regressor))
    assert page.inner_text("body").startswith("Passed")
    assert drawn(page) == [
        "Predicted against true",
        *MOST_CARDS,
        "Device against host",
        "First layer's kernels",
    ]


def test_the_confusion_matrix_has_a_row_for_each_true_class(visit):
    shown = report()
    shown.outputs.truth, shown.outputs.predicted = [0] * 7 + [2] * 5, [2] * 7 + [0] * 5
    matrix = visit(shown).get_by_role("img", name="Confusion matrix")
    seven, five = (matrix.get_by_text(count, exact=True).bounding_box() for count in "75")
    assert seven["x"] > five["x"] and seven["y"] < five["y"]


def test_a_crash_shows_its_cause_and_dump(visit):
    header = visit(report(classifier, CrashingEmu)).inner_text("header")
    assert "panic at vector 5: StoreProhibited" in header
    assert "Backtrace: 0x40381f29 <&>" in header


def test_a_run_that_never_opened_its_model_shows_no_figures(visit):
    failed = unstarted("lost", "viper", TargetInfo(kind="sim"), 0)
    failed.add_error("There is no lost.npz.")
    words = visit(failed).inner_text("body")
    assert "There is no lost.npz." in words
    assert not re.search("parameters|None", words)


def test_labels_stay_text(visit):
    shown = relabelled(LABELS)
    shown.model.name = shown.layers[0].name = "<script>alert(1)</script>"
    page = visit(shown)
    assert page.locator("img, script").count() == 0
    assert set(LABELS) <= set(page.locator("svg text").all_text_contents())
    assert shown.model.name in page.inner_text("h1")


def test_each_latency_says_where_it_is_from(visit):
    assert visit(report()).locator("h2 small").all_inner_texts() == ["modelled"] * 3
    page = visit(on_board([100, 101, 102]))
    assert page.locator("h2 small").all_inner_texts() == ["measured on the board"] * 2 + ["modelled"]
    assert "Wi-Fi on" in page.get_by_role("img", name="Memory").text_content()


def test_both_colour_schemes_are_legible(visit):
    def brightness(selector, style):
        colours = page.locator(selector).evaluate_all(
            f"all => all.map(each => getComputedStyle(each).{style})"
        )
        return np.array([np.mean(list(map(int, re.findall(r"\d+", colour)[:3]))) for colour in colours])

    page = visit(everything())
    for scheme, sign in ("light", 1), ("dark", -1):
        page.emulate_media(color_scheme=scheme)
        card = brightness("section", "backgroundColor")[0]
        for words in brightness("svg text", "fill"), brightness("td, p, h1, h2", "color"):
            assert (sign * (card - words)).min() > 110


def test_a_phone_needs_no_sideways_scrolling(visit):
    shown = everything()
    shown.model.name, shown.model.labels = "x" * 200, ["W" * 60 + end for end in "abc"]
    page = visit(shown)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_large_run_makes_a_small_page(visit):
    shown, rng = report(), np.random.default_rng(0)
    shown.model.labels = [f"class {index}" for index in range(1000)]
    shown.outputs.truth, shown.outputs.predicted = rng.integers(1000, size=(2, 100_000)).tolist()
    shown.latency_us.samples = rng.lognormal(5, 1, 100_000).tolist()
    page = visit(shown)
    assert "20 most confused of 1,000 classes" in page.inner_text("body")
    assert len(page.content()) < 300_000


def test_the_smallest_model_and_odd_figures_can_be_drawn(visit):
    config = CNN1DConfig(signal_length=1, filters=[1], kernels=[1], pool_size=1, outputs=1, fc_units=0)
    shown = prepare(load_model(config), count=12).on(WrongEmu())
    shown.vectors.first_mismatch.signal = [[None]]
    shown.latency_us.samples, shown.latency_us.median, shown.latency_us.p95 = [0, 0], 0, 0
    assert drawn(visit(shown))[-1] == "The failing vector"


def test_the_users_matplotlib_settings_change_nothing():
    usual = render_html(report())
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "axes.facecolor": "red"}):
        assert render_html(report()) == usual
        assert matplotlib.rcParams["text.usetex"]
