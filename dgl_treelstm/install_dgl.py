"""Add DGL on Python 3.13 and later, for which it has no wheel: `python -m dgl_treelstm.install_dgl`.

Its wheel for 3.12 runs there, because DGL falls back on ctypes where its one extension module does not load.
"""

import subprocess
import sys
import sysconfig


def pip_arguments() -> list[str]:
    if sys.version_info < (3, 12):
        return ["dgl<2"]
    # pip takes another Python's wheel only into a folder that is named.
    wheel = ["--python-version", "3.12", "--only-binary=:all:", "--no-deps", "dgl==2.1.0"]
    return [*wheel, "--upgrade", "--target", sysconfig.get_path("platlib")]


if __name__ == "__main__":
    sys.exit(subprocess.run([sys.executable, "-m", "pip", "install", *pip_arguments()]).returncode)
