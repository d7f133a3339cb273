import subprocess
import sys

# Hides DGL from Python's own finder, as on a Python that has no wheel.
WITHOUT_DGL = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "dgl" else find(name, *rest)
import dgl_treelstm
print(len(dgl_treelstm.Tree([-1, 0], "ab")))
dgl_treelstm.to_graph
"""


def test_without_dgl_trees_work_and_the_error_gives_the_command():
    done = subprocess.run([sys.executable, "-c", WITHOUT_DGL], capture_output=True, text=True)
    assert done.stdout == "2\n"
    assert done.stderr.splitlines()[-1].endswith(f"with: {sys.executable} -m dgl_treelstm.install_dgl")
