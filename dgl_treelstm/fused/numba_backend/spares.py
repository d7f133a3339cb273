"""Hand one training step's largest buffers on to the next.

malloc takes each block of over 32 MiB fresh from the system, whose page faults can cost more than the whole
forward pass. The spares are given back a moment after the last step.
"""

import threading
import time
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

_KEPT_SECONDS = 1.0


class _Spares:
    def __init__(self) -> None:
        # Each buffer, and the view that was last lent out. A deque's own methods are safe among threads.
        self.buffers: deque[tuple[np.ndarray, weakref.ref]] = deque(maxlen=8)
        self.deadline = 0.0
        self.cleaner: threading.Thread | None = None

    def lend(self, count: int) -> np.ndarray:
        """Room for `count` floats, which is reused once nothing refers to it."""
        buffer = self._take(count)
        view, self.deadline = buffer[:count], time.monotonic() + _KEPT_SECONDS
        self.buffers.append((buffer, weakref.ref(view)))
        if (cleaner := self.cleaner) is None or not cleaner.is_alive():
            self.cleaner = cleaner = threading.Thread(target=self._clean, daemon=True)
            cleaner.start()
        return view

    def _take(self, count: int) -> np.ndarray:
        with suppress(IndexError):
            for _ in range(len(self.buffers)):
                buffer, view = self.buffers.popleft()
                if view() is not None:
                    self.buffers.append((buffer, view))
                elif count <= len(buffer) <= 3 * count:
                    return buffer
        # The next batch may be a little larger, and pages cost nothing until they are touched.
        return np.empty(count + count // 8, np.float32)

    def _clean(self) -> None:
        while (wait := self.deadline - time.monotonic()) > 0:
            time.sleep(wait)
        self.cleaner = None
        self.buffers.clear()


lend = _Spares().lend
