"""Run a command in the project's own environment, creating that first if need be.

    python3 dev.py poise train maglev
    python3 dev.py pytest

It needs nothing but Python 3.11 or later. The environment is the folder `.venv`.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install() -> None:
    """Install Poise and its development tools, unless this very list is installed already."""
    lists = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    wanted = hashlib.sha256(lists + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT} (once) ...", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    python = str(PROGRAMS / "python")
    pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv"]
    uv = ["-m", "uv", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", ".[dev]"]
    for arguments in (pip, uv):
        if subprocess.call([python, *arguments], cwd=ROOT, stdout=sys.stderr):
            sys.exit("The installation failed; see the messages above.")
    stamp.write_text(wanted)


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Poise needs Python 3.11 or later.")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    install()
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    program = shutil.which(sys.argv[1]) or sys.exit(f"There is no program '{sys.argv[1]}'.")
    if os.name == "nt":
        sys.exit(subprocess.call([program, *sys.argv[2:]]))
    os.execv(program, [program, *sys.argv[2:]])


if __name__ == "__main__":
    main()
