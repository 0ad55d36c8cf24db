"""The manual's examples run, and its links lead somewhere."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from proxy.config import load_config
from proxy.gateway import Setup
from tests.support.servers import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_readmes_first_charge(tmp_path):
    port = free_port()
    (tmp_path / "call.py").write_text(blocks(PAGES[0], "python")[0].replace("8402", str(port)))
    start = blocks(PAGES[0], "sh")[1].replace("serve &", f"serve --port {port} >serve.log 2>&1 &")
    probe = f'import socket; socket.create_connection(("127.0.0.1", {port}))'
    wait = f"until python -c '{probe}'; do sleep 0.1; done"
    script = f"set -e\n{start}\n{wait} 2>/dev/null\npython call.py\ntokentill usage\nkill $!\nwait"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(
        ["sh", "-c", script], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True, process_group=0
    ) as shell:
        try:
            output = shell.communicate(timeout=60)[0]
        finally:
            if shell.returncode != 0:
                os.killpg(shell.pid, signal.SIGKILL)
    assert "simulated answer" in output
    assert re.search(r"acme +1 .* 0\.0000\d+", output), output


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_every_config_in_the_manual_loads(page, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/examples/stage")
    for text in blocks(page, "yaml"):
        for name in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(name, "whsec_" + "A" * 32)
        if "models:" not in text:
            text += "models: {m: {provider: mock, price: {input: 1, output: 1}}}\n"
        if "providers:" not in text:
            used = set(re.findall(r"provider: (\w+)", text))
            text += "providers:\n" + "".join(f"  {name}: {{type: mock}}\n" for name in used)
        (tmp_path / "c.yaml").write_text(text)
        assert Setup(load_config(tmp_path / "c.yaml")).models


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
