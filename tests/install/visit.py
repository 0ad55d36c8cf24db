"""Start an installed demo, use it as a newcomer would, and print what came back as JSON.

It is a program of its own so that it can share a network namespace with the demo.
"""

import fcntl
import json
import re
import socket
import struct
import subprocess
import sys
from urllib.parse import urljoin
from urllib.request import Request, urlopen

from tests.clients.demo import running_demo

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def raise_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def visit(demo):
    def fetch(url, body=None):
        headers = {"authorization": f"Bearer {demo.key}", "content-type": "application/json"}
        with urlopen(Request(url, body, headers), timeout=60) as response:
            return response.read().decode()

    pasted = subprocess.run(demo.request, shell=True, capture_output=True, text=True, check=True)
    body = re.search(r"-d '(.*)'", demo.request, re.DOTALL)[1].encode()
    admin_url = urljoin(demo.base_url, "admin")
    page = fetch(admin_url)
    links = re.findall(r'<(?:script|link)\b[^>]*\b(?:src|href)="([^":]+)"', page)
    return {
        "welcome": demo.welcome,
        "reply": pasted.stdout,
        "quote": json.loads(fetch(f"{demo.base_url}/chat/completions/quote", body)),
        "wallet": json.loads(fetch(f"{demo.base_url}/wallet")),
        "page": page,
        "file_sizes": {link: len(fetch(urljoin(admin_url, link))) for link in links},
    }


if __name__ == "__main__":
    program, folder, *flags = sys.argv[1:]
    if "--new-network" in flags:
        raise_loopback()
    with running_demo([program], cwd=folder) as started:
        print(json.dumps(visit(started)))
