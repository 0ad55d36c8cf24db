"""The examples in docs/tool-calling.md. Those of one language, in order, make one program."""

import os
import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "tool-calling.md"
# What the round trip and then the stream print, in either language.
ROUND_TRIP_LINES = [
    "This is a simulated answer. The tools said: 18 degrees in example",
    'get_weather {"city":"example"}',
]


def examples(language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL))


def run_against(demo, *command):
    """The lines that the program prints."""
    env = os.environ | {"OPENAI_BASE_URL": demo.base_url, "OPENAI_API_KEY": demo.key}
    return subprocess.check_output(command, env=env, text=True, timeout=120).splitlines()
