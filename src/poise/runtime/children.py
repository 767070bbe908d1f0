"""Starting one of the runtime's modules as a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .loop import Fault


def start_child(
    module: str, settings: Mapping[str, Any], files: list[int]
) -> subprocess.Popen[bytes]:
    """Call the module's `main(**settings)`. It inherits `files`, and Ctrl-C does not reach it."""
    if os.name != "posix":
        raise Fault("this device needs Linux or macOS.", "setup")
    code = f"import json, sys; from {__package__}.{module} import main; "
    code += "main(**json.loads(sys.argv[1]))"
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", code, json.dumps(settings)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
        pass_fds=files,
        start_new_session=True,
    )


def end_child(child: subprocess.Popen[bytes], seconds: float = 3.0) -> None:
    """Wait for a child that has been told to end, and kill it if it does not."""
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
