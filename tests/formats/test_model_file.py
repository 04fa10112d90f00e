import json
import os
import random
import shutil
from contextlib import suppress
from copy import deepcopy
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from hil.api.prepare import run
from hil.data.dataset import Windows
from hil.data.vectors_file import held_out_from, save_vectors
from hil.engines.build import build_program
from hil.errors import InputError
from hil.formats.model_file import check_destination, read_model, save_model, vectors_path
from hil.formats.report_file import read_report
from hil.gate.gating import Gate
from hil.targets.emu import Emu
from hil.verify.vectors import edge_cases
from support.graphs import ROOT, benchmark_model, graph_models, hard_levels
from support.reports import classifier, regressor

GOLDEN = sorted(ROOT.glob("vectors/format*/*.scores.json"))


@pytest.fixture
def saved(tmp_path):
    save_model(benchmark_model("strided"), tmp_path / "m.npz")
    return tmp_path / "m.npz"


def rewrite(path, change):
    arrays = dict(np.load(path))
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})


@pytest.mark.parametrize("scores_file", GOLDEN, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_released_models_open_and_give_their_stored_scores(scores_file, sim):
    path = scores_file.with_name(scores_file.name.replace(".scores.json", ".npz"))
    model, stored = read_model(path), json.loads(scores_file.read_text())
    assert model.scores(np.load(vectors_path(path))["x"]).tolist() == stored.pop("vectors")
    edges = edge_cases(model)
    assert {name: model.scores(edges[name][None]).tolist() for name in stored} == stored
    assert run(path, sim, vectors=vectors_path(path)).passed


def test_a_model_its_vectors_and_its_report_from_0_1_0_still_belong_together(tmp_path):
    path = ROOT / "vectors" / "format1" / "trained.npz"
    old = read_report(path.with_suffix(".report.json"))
    assert held_out_from(vectors_path(path)) == old.model.sha256 == read_model(path).digest
    save_model(read_model(path), tmp_path / "again.npz")
    assert read_model(tmp_path / "again.npz").digest == old.model.sha256

    new = run(path, Emu())
    assert (new.model, new.vectors.source, new.outputs) == (old.model, "trained.vectors.npz", old.outputs)
    assert new.quality.device == old.quality.device
    assert Gate(baseline=old, max_regression=0.1).apply(new).passed


@settings(max_examples=15)
@given(graph_models)
def test_a_model_comes_back_whole(tmp_path_factory, model):
    path = tmp_path_factory.mktemp("store") / "m.npz"
    save_model(model, path)
    opened, raw = read_model(path), model.quantized.conversion.to_raw(hard_levels(model))
    assert (opened.digest, opened.labels, opened.trained) == (model.digest, model.labels, model.trained)
    assert np.array_equal(opened.probes, model.probes)
    assert np.array_equal(opened.predict(raw), model.predict(raw))
    assert np.array_equal(opened.graph.scores(raw), model.graph.scores(raw))


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, lambda manifest, _: manifest.update(format=99))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        read_model(saved)


@pytest.mark.parametrize("keep", [0, 10, 2000, -30])
def test_a_cut_file_is_called_damaged(saved, keep):
    saved.write_bytes(saved.read_bytes()[:keep])
    with pytest.raises(InputError, match="damaged"):
        read_model(saved)


def test_parts_that_do_not_fit_are_called_damaged(saved):
    key = "quantized.nodes.2.op.weight"
    rewrite(saved, lambda _, arrays: arrays.update({key: arrays[key][:, :, :5]}))
    with pytest.raises(InputError, match="damaged"):
        read_model(saved)


def test_a_bias_that_could_overflow_is_refused(saved):
    key = "quantized.nodes.2.op.bias"
    rewrite(saved, lambda _, arrays: arrays.update({key: np.full_like(arrays[key], 2**31 - 1)}))
    with pytest.raises(InputError, match="sums of conv2"):
        read_model(saved)


def test_a_data_file_is_told_from_a_model(tmp_path):
    np.savez(tmp_path / "data.npz", x=np.zeros((2, 3)))
    with pytest.raises(InputError, match="hil train"):
        read_model(tmp_path / "data.npz")


@pytest.mark.parametrize("name", ["new.npz", "new.vectors.npz"])
def test_saving_replaces_an_earlier_model_but_never_a_users_file(saved, name):
    check_destination(saved)
    np.savez(saved.with_name(name), x=np.zeros(3))
    with pytest.raises(InputError, match="did not write it"):
        check_destination(saved.with_name("new.npz"))


def test_a_vectors_file_that_the_user_made_is_not_replaced(saved):
    save_vectors(vectors_path(saved), Windows(np.zeros((1, 2, 1))))
    with pytest.raises(InputError, match="did not write it"):
        check_destination(saved)


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_save_leaves_the_earlier_model_and_its_vectors(tmp_path, monkeypatch, failing):
    regressor().save(tmp_path / "m.npz")
    before, write, writes = (
        {path: path.read_bytes() for path in tmp_path.iterdir()},
        Path.write_bytes,
        count(),
    )

    def filling(path, content):
        if next(writes) == failing:
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(InputError, match="No space left"):
        classifier().save(tmp_path / "m.npz")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def leaves(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from leaves(node[key])


def opens_or_is_refused(path):
    """What opens has to work as well."""
    try:
        model = read_model(path)
    except InputError:
        return False
    with suppress(InputError):
        assert run(model, Emu(), count=1).vectors.mismatches == 0
    return True


@pytest.mark.parametrize("scores_file", GOLDEN, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.slow
def test_damaged_bytes_give_no_traceback(scores_file, tmp_path):
    content = scores_file.with_name(scores_file.name.replace(".scores.json", ".npz")).read_bytes()
    rng, path = np.random.default_rng(0), tmp_path / "m.npz"
    path.write_bytes(content)
    digest, refused = read_model(path).digest, 0
    for place in rng.integers(len(content), size=150):
        path.write_bytes(
            content[:place] + bytes([content[place] ^ rng.integers(1, 256)]) + content[place + 1 :]
        )
        try:
            assert read_model(path).digest == digest
        except InputError:
            refused += 1
    assert refused > 50


@pytest.mark.slow
@pytest.mark.parametrize("scores_file", GOLDEN, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_edited_manifest_gives_no_traceback(scores_file, tmp_path):
    content = scores_file.with_name(scores_file.name.replace(".scores.json", ".npz")).read_bytes()
    rng, path, opened = random.Random(0), tmp_path / "m.npz", []

    def edit(manifest, _):
        places = list(leaves(manifest))
        (node, key), (other, other_key) = rng.choice(places), rng.choice(places)
        values = [
            None,
            True,
            False,
            0,
            -1,
            1,
            2,
            3,
            40,
            10**7,
            10**30,
            0.5,
            "",
            "input",
            "\ud800",
            [],
            {},
            [[]],
        ]
        if rng.random() < 0.15:
            del node[key]
        else:
            node[key] = rng.choice([*values, *[deepcopy(other[other_key])] * 4])

    for _ in range(int(os.environ.get("HIL_FUZZ_EDITS", 200))):
        path.write_bytes(content)
        rewrite(path, edit)
        opened.append(opens_or_is_refused(path))
    assert 0 < sum(opened) < len(opened) / 4


def test_a_vectors_file_that_the_user_has_added_to_is_not_replaced(tmp_path):
    for suffix in ".npz", ".vectors.npz":
        shutil.copy(ROOT / f"vectors/format1/trained{suffix}", tmp_path / f"m{suffix}")
    for _ in range(2):
        classifier().save(tmp_path / "m.npz")
    arrays = dict(np.load(tmp_path / "m.vectors.npz"))
    np.savez(tmp_path / "m.vectors.npz", **arrays | {name: arrays[name].repeat(2, 0) for name in "xy"})
    with pytest.raises(InputError, match="did not write it"):
        classifier().save(tmp_path / "m.npz")


def test_a_module_of_a_model_from_0_1_0_holds_none_of_its_training_windows():
    path = ROOT / "vectors/format1/trained.npz"
    module = build_program(read_model(path)).file
    assert not any(window[:8].tobytes() in module for window in np.load(path)["model.probes"])


@pytest.mark.slow
def test_an_array_that_is_cut_short_gives_no_traceback(tmp_path):
    classifier().save(tmp_path / "m.npz")
    arrays = dict(np.load(tmp_path / "m.npz"))
    for key in arrays:
        np.savez(tmp_path / "cut.npz", **arrays | {key: arrays[key][:1]})
        assert not (opens_or_is_refused(tmp_path / "cut.npz") and key.endswith("bias") and "quantized" in key)
