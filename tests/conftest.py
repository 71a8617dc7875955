import os
import signal
from pathlib import Path

import pytest

# Set before any client is imported, and inherited by every process that a test starts.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    NO_GCE_CHECK="true",
    JAX_PLATFORMS="cpu",
    TF_CPP_MIN_LOG_LEVEL="3",
    GLOO_SOCKET_IFNAME="lo0" if os.uname().sysname == "Darwin" else "lo",
)
for name in ("RANK", "WORLD_SIZE"):
    os.environ.pop(name, None)
# A shell makes its background jobs ignore Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("HEADRACE_CORPUS"):
        pytest.skip("set HEADRACE_CORPUS to the folder of sample files")
    return Path(os.environ["HEADRACE_CORPUS"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI a skip would hide a missing tool, so only a GPU test may skip."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[-1]}"
    return report
