"""The files that hold models and checkpoints: safetensors, so loading runs no code from them."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from ..atomic import atomic_write, is_written_through
from ..streams import PathLike, check_replaceable, require_path

FORMAT_VERSION = 2
_PRODUCT = "dgl-treelstm"
_HEADER = "header.json"  # A tensor of bytes, since safetensors caps its own metadata.


def check_writable(path: PathLike, kind: str) -> None:
    """Refuse a path that cannot be written, or that holds anything but a file of this kind."""
    if os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it is a folder. Name a file")
    if is_written_through(path):
        raise ValueError(f"cannot write {path}: it is a pipe or a device. Name a regular file")
    check_replaceable(path, f"{_PRODUCT} {kind}", lambda path: _kind_of(path) == kind)
    try:
        tempfile.TemporaryFile(dir=Path(path).resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"cannot write {path}: {error.strerror}. Choose a folder that exists and is writable"
        ) from None


def write_file(path: PathLike, kind: str, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Replace the file in one step."""
    check_writable(path, kind)
    text = bytearray(json.dumps(header, default=_as_json).encode())
    contents = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    contents[_HEADER] = torch.frombuffer(text, dtype=torch.uint8)
    with atomic_write(path) as temporary:
        mode = temporary.stat().st_mode
        try:
            save_file(contents, temporary, {_PRODUCT: f"{kind} {FORMAT_VERSION}"})
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None
        temporary.chmod(mode)  # safetensors makes its files private, whatever the umask.


def read_file(path: PathLike, kind: str) -> tuple[int, dict[str, Any], dict[str, Tensor]]:
    """The format's version, the header and the tensors."""
    require_path(path)
    try:
        with safe_open(path, "pt") as file:
            found, _, version = (file.metadata() or {}).get(_PRODUCT, "").partition(" ")
            if found != kind:
                raise ValueError(
                    f"{path} is not a {_PRODUCT} {kind}" + (f": it is a {found}" if found else "")
                )
            if version not in map(str, range(1, FORMAT_VERSION + 1)):
                raise ValueError(
                    f"{path} has format {version}, which is newer than this release's {FORMAT_VERSION}: "
                    f"upgrade {_PRODUCT}"
                )
            # Copies, so that nothing depends on the mapped file.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return int(version), json.loads(tensors.pop(_HEADER).numpy().tobytes()), tensors
    except (SafetensorError, OSError, KeyError, json.JSONDecodeError, UnicodeError) as error:
        raise ValueError(
            f"{path} is not a {_PRODUCT} {kind}, or it is cut short or damaged ({error})"
        ) from None


def _kind_of(path: PathLike) -> str:
    try:
        with safe_open(path, "pt") as file:
            return (file.metadata() or {}).get(_PRODUCT, "").partition(" ")[0]
    except (SafetensorError, OSError):
        return ""


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike | torch.device):
        return str(value)
    raise ValueError(f"cannot save {value!r}: use strings and numbers for classes and settings")
