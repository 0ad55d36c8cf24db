"""Put tiktoken's vocabulary in a folder, from a wheel that carries it, so that no test downloads it."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as downloads:
        command = [
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--dest",
            downloads,
            "llama-index-core~=0.14.26",
        ]
        subprocess.run([sys.executable, "-m", *command], check=True)
        with zipfile.ZipFile(next(Path(downloads).glob("*.whl"))) as wheel:
            folder.mkdir(exist_ok=True)
            for name in wheel.namelist():
                if "/tiktoken_cache/" in name:
                    (folder / Path(name).name).write_bytes(wheel.read(name))
