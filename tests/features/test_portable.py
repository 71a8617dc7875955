"""The kernels' portable path, which this machine would otherwise never take."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
import pytest
from headrace import _native

assert not _native.HARDWARE_CRC and not _native.VECTORS, "the portable path was not chosen"
status = pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]])
assert "tensorflow" not in sys.modules
sys.exit(status)
"""


def test_decoding_and_checksums_on_the_portable_path():
    names = ("checksums", "wire_forms", "shared_layouts", "varied_layouts")
    files = [str(Path(__file__).with_name(f"test_{name}.py")) for name in names]
    environment = os.environ | {"HEADRACE_PORTABLE": "1"}
    done = subprocess.run([sys.executable, "-c", SCRIPT, *files], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
