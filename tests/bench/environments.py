"""A virtual environment for each gateway, all made the same way."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.gateways import ROOT
from tests.bench.load import Failed

_SOURCES = ("billing", "proxy", "setup.cfg", "pyproject.toml", "README.md", "LICENSE")


def find_tool(name):
    """`make bench` does not activate the environment that holds uv and py-spy."""
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if not found:
        raise Failed(f"{name} is not installed")
    return found


class Environment:
    def __init__(self, folder, gateway_name):
        self.path = folder.resolve() / f".venv-{gateway_name.lower()}"
        self.python = self.path / "bin/python"
        self._receipt = self.path / "installed"
        self._failure = self.path / "failure"

    def ensure(self, requirement):
        if not self._receipt.exists() or self._receipt.read_text() != requirement:
            self._install(requirement)

    def install_working_tree(self):
        """With no extras, and from a copy, so that the build leaves nothing in the tree."""
        with tempfile.TemporaryDirectory() as copy:
            for name in _SOURCES:
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, Path(copy) / name)
            self._install(copy)

    def require(self):
        if not self._receipt.exists():
            raise Failed(f"could not be installed: {self._failure.read_text()}")
        return self

    def size(self):
        """Bytes of installed files, without compiled bytecode."""
        files = (path for path in (self.path / "lib").rglob("*") if path.is_file())
        return sum(path.stat().st_size for path in files if path.suffix != ".pyc")

    def _install(self, requirement):
        print(f"Installing into {self.path}", file=sys.stderr)
        shutil.rmtree(self.path, ignore_errors=True)
        try:
            _uv("venv", "--python", sys.executable, self.path)
            _uv("pip", "install", "--compile-bytecode", "--python", self.python, requirement)
        except (Failed, subprocess.TimeoutExpired) as failure:
            self.path.mkdir(parents=True, exist_ok=True)
            self._failure.write_text(str(failure))
        else:
            self._receipt.write_text(requirement)


def _uv(*arguments):
    ran = subprocess.run([find_tool("uv"), "-q", *arguments], capture_output=True, text=True, timeout=900)
    if ran.returncode:
        raise Failed(ran.stderr[-300:])
