"""Install the Node SDK. npm takes the newest release that supports the Node at hand."""

import shutil
import subprocess
from pathlib import Path

from tests.support.servers import find_program


def install_node_sdk(folder):
    npm = find_program("npm", "npm")
    shutil.copy(Path(__file__).with_name("package.json"), folder)
    quietly = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    subprocess.run(
        [npm, "install", "--no-package-lock", "--ignore-scripts", *quietly], cwd=folder, check=True
    )
    return folder
