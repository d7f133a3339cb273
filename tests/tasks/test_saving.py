import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from samples import ESTIMATORS, fitted, outputs, phrases

from dgl_treelstm import Tree, load, read_trees
from dgl_treelstm.training import model_file

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("task", ESTIMATORS)
def test_models_saved_in_format_1_still_open_and_can_be_saved_again(task, tmp_path):
    expected = json.loads((FIXTURES / "format-1" / "outputs.json").read_text())[task]
    load(FIXTURES / "format-1" / f"{task}.pt").save(tmp_path / "again")
    for found, recorded in zip(outputs(load(tmp_path / "again"), phrases(3)), expected, strict=True):
        np.testing.assert_allclose(found, recorded, atol=1e-4)


@pytest.mark.parametrize("task", [*ESTIMATORS, "regress-nodes"])
def test_models_saved_in_format_2_still_open(task):
    expected = json.loads((FIXTURES / "format-2" / "outputs.json").read_text())[task]
    model = load(FIXTURES / "format-2" / f"{task}.safetensors")
    for found, recorded in zip(
        outputs(model, read_trees(FIXTURES / "format-2" / f"{task}.jsonl")), expected, strict=True
    ):
        np.testing.assert_allclose(found, recorded, atol=1e-4)


def test_a_pruner_from_format_1_keeps_its_rate_and_prunes_dependency_trees_by_their_leaves():
    pruner, tree = load(FIXTURES / "format-1" / "prune.pt"), Tree.from_heads([3, 3, 0], ["the", "red", "cat"])
    assert pruner.predict([tree]) == pruner.predict([Tree(tree.parents, tree.labels)])
    with pytest.raises(ValueError, match="fit it again"):
        pruner.set_params(rate=0.5).predict([tree])


@pytest.fixture
def saved(tmp_path):
    fitted("classify").save(tmp_path / "model.pt")
    return tmp_path / "model.pt"


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ValueError, match=r"model\.pt is not a dgl-treelstm model, or it is cut short"):
        load(saved)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_files_are_refused_and_run_no_code(tmp_path):
    (tmp_path / "a.pt").write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    torch.save(Touch(tmp_path / "ran"), tmp_path / "b.pt")
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "c.pt")
    for name in "a.pt", "b.pt", "c.pt", ".":
        with pytest.raises(ValueError, match="is not a dgl-treelstm model"):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_newer_and_inconsistent_files_are_refused(saved):
    _, header, tensors = model_file.read_file(saved, "model")
    saved.write_bytes(saved.read_bytes().replace(b'"model 2"', b'"model 9"'))
    with pytest.raises(ValueError, match=r"format 9.*upgrade"):
        load(saved)
    header["settings"]["hidden_size"] += 1
    model_file.write_file(saved, "model", header, tensors)
    with pytest.raises(ValueError, match="damaged"):
        load(saved)


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    def interrupted(tensors, path, metadata):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(model_file, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted("regress").save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(("task", "encoder"), [("classify", "nary"), ("relabel", "bidirectional")])
def test_a_resumed_run_gives_the_same_model(task, encoder, tmp_path):
    settings, seen = {"encoder": encoder, "epochs": 5, "checkpoint": tmp_path / "run"}, []

    def interrupt_once(model, figures):
        seen.append(figures["epoch"])
        if seen == [1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitted(task, **settings, callback=interrupt_once)
    resumed, unbroken = (
        fitted(task, **settings, callback=interrupt_once),
        fitted(task, encoder=encoder, epochs=5),
    )
    # A slow disk may skip the second epoch's checkpoint, but never the first's.
    assert seen[3:] in ([3, 4, 5], [2, 3, 4, 5])
    torch.testing.assert_close(resumed.network_.state_dict(), unbroken.network_.state_dict(), atol=0, rtol=0)
    for change in {"count": 61}, {"hidden_size": 13}:
        with pytest.raises(ValueError, match="other data or settings"):
            fitted(task, **settings | change)


def test_saving_replaces_only_a_model(saved, tmp_path):
    model, data = load(saved), tmp_path / "data.jsonl"
    data.write_text('{"tree": "(a b)"}')
    for write in model.save, lambda path: fitted("classify", checkpoint=path):
        with pytest.raises(ValueError, match=r"data\.jsonl"):
            write(data)
    assert data.read_text() == '{"tree": "(a b)"}'
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe"):
        model.save(tmp_path / "pipe")
    fitted("regress").save(saved)
    assert load(saved).verb == "regress"
