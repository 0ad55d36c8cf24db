"""Installed outside the checkout, with no extras, `tokentill demo` works with no network."""

import json
import os
import re
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.servers import find_program, free_port

CHECKOUT = Path(__file__).parents[2]
NEW_NETWORK = ["unshare", "--net", "--map-root-user"]


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def built_wheel(folder):
    """Of the working tree. It is built in a copy, where no leftover of an earlier build can stand in."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / "source" / name)
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, folder / "source")
    (wheel,) = folder.glob("tokentill-*.whl")
    return wheel


def git_url(_folder):
    """Of the last commit."""
    return f"git+{CHECKOUT.as_uri()}"


def can_leave_the_network():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*NEW_NETWORK, "true"], capture_output=True).returncode == 0


def visit_offline(program, home):
    nowhere = f"http://127.0.0.1:{free_port()}"
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TIKTOKEN_CACHE_DIR": str(home / "tiktoken")}
    command = [sys.executable, "-m", "tests.install.visit", program, home]
    if can_leave_the_network():
        command = [*NEW_NETWORK, *command, "--new-network"]
    else:
        env |= {"HTTPS_PROXY": nowhere}
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT, env=env))


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_works_offline(tmp_path, source):
    find_program("git", "git")
    find_program("curl", "curl")
    venv, home = tmp_path / "venv", tmp_path / "home"
    (home / "tiktoken").mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip(venv / "bin" / "python", "install", source(tmp_path))

    seen = visit_offline(venv / "bin" / "tokentill", home)

    assert "simulated" in seen["welcome"]
    head, _, body = seen["reply"].partition("\n\n")
    assert head.startswith("HTTP/1.1 200")
    assert json.loads(body)["choices"][0]["finish_reason"] == "tool_calls"
    cost = Decimal(re.search(r"x-tokentill-cost: (\S+)", head)[1])
    assert Decimal(seen["wallet"]["balance"]) == 10 - cost
    assert seen["quote"]["affordable"]
    assert 0 < cost < Decimal(seen["quote"]["hold"])
    assert "<html" in seen["page"]
    assert {Path(link).suffix for link, size in seen["file_sizes"].items() if size} >= {".js", ".css"}
