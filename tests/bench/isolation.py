"""Run the benchmark in a network namespace of its own, where only loopback is in reach."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1


def restart_isolated(arguments):
    """Replace this process. Returns only where namespaces are not allowed."""
    unshare = ["unshare", "--net", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    if shutil.which("unshare") and subprocess.run([*unshare, "true"], capture_output=True).returncode == 0:
        os.execvp("unshare", [*unshare, sys.executable, "-m", "tests.bench", "--isolated", *arguments])


def raise_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
