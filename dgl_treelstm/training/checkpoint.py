"""Save a run as it goes, and take it up again."""

import os
import time
from pathlib import Path
from typing import Any

from torch import Tensor

from .model_file import check_writable, read_file, write_file
from .process_group import ProcessGroup

_KIND = "checkpoint"
# Saving may take one part in this many of the training time, so a huge model skips some epochs.
_TIME_PER_SAVE = 10


class Checkpoint:
    """The first process's file for one run. `run` sums up the data and settings."""

    def __init__(self, path: str | os.PathLike[str], run: str, group: ProcessGroup) -> None:
        self.path, self.run, self.group = path, run, group
        self._next_save = 0.0
        if group.rank == 0:
            check_writable(path, _KIND)

    def restore(self, tensors: dict[str, Tensor]) -> list[dict[str, float]]:
        """Fill `tensors` from the file, and return the history. A new run has none."""
        history = []
        if self.group.rank == 0 and os.path.exists(self.path) and os.path.getsize(self.path):
            _, header, saved = read_file(self.path, _KIND)
            if header["run"] != self.run:
                raise ValueError(
                    f"{self.path} is from a run with other data or settings: repeat those to resume it, "
                    "or delete the file to start again"
                )
            history = header["history"]
            for name, tensor in tensors.items():
                tensor.copy_(saved[name])
        history = self.group.gather(history)[0]
        if history:
            self.group.copy_from_first(tensors.values())
        return history

    def remove(self) -> None:
        if self.group.rank == 0:
            Path(self.path).unlink(missing_ok=True)

    def save(self, tensors: dict[str, Tensor], history: list[dict[str, Any]]) -> None:
        if self.group.rank == 0 and (start := time.monotonic()) >= self._next_save:
            write_file(self.path, _KIND, {"run": self.run, "history": history}, tensors)
            self._next_save = start + _TIME_PER_SAVE * (time.monotonic() - start)
