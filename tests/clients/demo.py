"""`tokentill demo` as a process, known only by what it prints."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass

START_SECONDS = 120


@dataclass
class Demo:
    welcome: str

    @property
    def base_url(self):
        return re.search(r"http://\S+/v1\b", self.welcome)[0]

    @property
    def key(self):
        return re.search(r"tt-[\w-]{32,}", self.welcome)[0]

    @property
    def request(self):
        return re.search(r"^curl .*?'$", self.welcome, re.MULTILINE | re.DOTALL)[0]


@contextmanager
def running_demo(program=(sys.executable, "-m", "proxy"), **options):
    command = [*program, "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        deadline = threading.Timer(START_SECONDS, process.kill)
        deadline.start()
        try:
            welcome = ""
            while "Ctrl+C" not in welcome:
                line = process.stdout.readline()
                assert line, f"the demo stopped after printing:\n{welcome}"
                welcome += line
            deadline.cancel()
            yield Demo(welcome)
        finally:
            deadline.cancel()
            process.terminate()
            process.communicate()
