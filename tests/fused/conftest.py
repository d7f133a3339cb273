"""These tests run on CUDA where there is one. Otherwise they run on the CPU, Triton in its interpreter."""

import pytest
from devices import CUDA, VARIABLE


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if CUDA and report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped on a GPU: {report.longrepr}"
    return report


@pytest.fixture
def triton(monkeypatch):
    monkeypatch.setenv(VARIABLE, "triton")
    if not CUDA:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    triton = pytest.importorskip("triton", minversion="3.6")
    if not CUDA and triton.__version__.startswith("3.6"):
        mend_interpreter(monkeypatch)
    return triton


@pytest.fixture(params=["triton", "torch"])
def backend(request, monkeypatch):
    if request.param == "triton":
        request.getfixturevalue("triton")
    monkeypatch.setenv(VARIABLE, request.param)
    return request.param


def mend_interpreter(monkeypatch):
    """Triton 3.6 takes a loop's bound from an array with `int`, which numpy no longer allows."""
    from triton.runtime import interpreter

    def patch(tensor, scope, original=interpreter._patch_lang_tensor):
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch)
