"""What editors, type checkers and help() see."""

import dataclasses
import inspect
import runpy
from pathlib import Path

import pytest
from mypy import api as mypy

import dgl_treelstm
from dgl_treelstm.cli import main
from dgl_treelstm.tasks.catalog import tasks

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("verb", tasks())
def test_help_and_the_command_line_have_every_keyword(verb, capsys):
    estimator = tasks()[verb].estimator()
    assert getattr(dgl_treelstm, estimator.__name__) is estimator
    defaults = {field.name: field.default for field in dataclasses.fields(estimator)}
    assert {name: keyword.default for name, keyword in tasks()[verb].keywords.items()} == defaults
    with pytest.raises(SystemExit):
        main(["train", verb, "--help"])
    options = capsys.readouterr().out
    for name in defaults:
        assert f"\n    {name}: " in inspect.getdoc(estimator)
        assert f"--{name.replace('_', '-')}" in options or name == "callback"


@pytest.mark.parametrize("estimator", [dgl_treelstm.NodeLabeler, dgl_treelstm.NodeRegressor])
def test_tasks_on_nodes_keep_their_own_defaults(estimator):
    assert (estimator().encoder, estimator().spelling, estimator().epochs) == ("bidirectional", True, 20)


def test_mypy_sees_real_types_and_rejects_a_misspelt_keyword(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (tmp_path / "program.py").write_text(
        "from dgl_treelstm import TreeClassifier, read_trees\n"
        "TreeClassifier(hidden_size=8).fit(read_trees('a.mrg'))\n"
        "TreeClassifier(hiden_size=8)\n"
        "read_trees('a.mrg')[0].leafs()\n"
    )
    errors = [line for line in mypy.run([str(tmp_path / "program.py")])[0].splitlines() if ": error:" in line]
    assert len(errors) == 2 and '"hiden_size"' in errors[0] and '"leafs"' in errors[1]


def test_the_api_reference_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text("utf-8"), "run python docs/make_api.py"
