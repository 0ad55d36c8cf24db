import json
import shlex

import pytest
from click.testing import CliRunner

from proxy.cli import main


class Shell:
    """Runs commands in this process, in a folder of their own. test_processes.py runs real ones."""

    def __call__(self, line, *more, status=0, **options):
        result = CliRunner().invoke(main, [*shlex.split(line), *more], catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    def json(self, line, *more, **options):
        return json.loads(self(line, *more, "--json", **options).stdout)

    def error(self, line, *more, **options):
        [message] = self(line, *more, status=1, **options).stderr.splitlines()
        return message


@pytest.fixture
def tokentill(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TOKENTILL_CONFIG", "TOKENTILL_ADMIN_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    shell = Shell()
    shell("init")
    return shell
