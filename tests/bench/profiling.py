"""Where tokentill's time goes under one workload, as py-spy samples it."""

import math
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.bench.environments import find_tool
from tests.bench.gateways import ROOT
from tests.bench.load import Failed, Load
from tests.bench.processes import cpu_seconds, kernel_seconds
from tests.bench.report import table

NATIVE = "native/kernel"
_TOP = 30
_FRAME = re.compile(r"(?P<function>.*) \((?P<file>.*?)(?::\d+)?\)")
_INSTALLED = re.compile(r".*/(?:site-packages|lib/python[\d.]+)/")


def profile(rig):
    workload, gateway = rig.options.profile, rig.start()
    rig.warm_up(gateway, workload, 1)
    cpu, kernel = cpu_seconds(gateway.pid), kernel_seconds(gateway.pid)
    rig.serve(gateway, workload, Load(1))
    kernel_share = (kernel_seconds(gateway.pid) - kernel) / (cpu_seconds(gateway.pid) - cpu)
    stacks = _sample(rig, gateway, workload, "--native") or _sample(rig, gateway, workload, "--nonblocking")
    if not stacks:
        raise Failed("py-spy took no samples: it needs permission to trace the proxy")
    innermost, owners, own, within, native = (Counter() for _ in range(5))
    for frames, count in stacks:
        python = [frame for frame in frames if _package(frame) != NATIVE] or frames
        innermost[_package(frames[-1])] += count
        owners[_package(python[-1])] += count
        own[python[-1]] += count
        within.update(dict.fromkeys(python, count))
        if _package(frames[-1]) == NATIVE:
            native[frames[-1]] += count

    def share(count):
        return f"{count / innermost.total():.1%}"

    rows = [
        [name, share(innermost[name]), share(owners[name])] for name, _ in (innermost + owners).most_common()
    ]
    note = (
        f"{innermost.total():,} samples. Unprofiled, {kernel_share:.0%} of the CPU time is in the kernel. "
        "In the last column, asyncio stands for the event loop and its socket calls."
    )
    yield table(
        f"Profile: {workload.title}", ["Package", "Own code", "With the native code it calls"], rows, note
    )
    rows = [[_name(frame), share(count), share(within[frame])] for frame, count in own.most_common(_TOP)]
    yield table("Python functions", ["Function", "Own, with native calls", "With all it calls"], rows)
    rows = [[_name(frame), share(count)] for frame, count in native.most_common(_TOP // 2)]
    yield table("Native functions", ["Function", "Own"], rows)


def _sample(rig, gateway, workload, mode):
    """Each stack of the event loop's thread, outermost frame first, with its count."""
    seconds = math.ceil(rig.options.seconds * 5)
    with tempfile.NamedTemporaryFile() as output:
        command = [find_tool("py-spy"), "record", mode, "--full-filenames", "--format=raw", "--threads"]
        command += [f"--duration={seconds}", f"--pid={gateway.pid}", f"--output={output.name}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            rig.serve(gateway, workload, Load(seconds))
        lines = [line.rpartition(" ") for line in Path(output.name).read_text().splitlines()]
    samples = [(stack.split(";"), int(count)) for stack, _, count in lines]
    loops = [(frames, count) for (thread, *frames), count in samples if frames and "MainThread" in thread]
    return [([_parse(frame) for frame in frames], count) for frames, count in loops]


def _parse(frame):
    found = _FRAME.fullmatch(frame)
    function, file = (found["function"], found["file"]) if found else (frame, "")
    return "?" if function.startswith("0x") else function, file


def _short_path(file):
    return _INSTALLED.sub("", file).removeprefix(f"{ROOT}/")


def _package(frame):
    file = frame[1]
    if not file.endswith((".py", ">")):
        return NATIVE
    top = _short_path(file).split("/")[0]
    if top in ("proxy", "billing"):
        return "ours"
    return top if "site-packages" in file or top == "asyncio" else "standard library"


def _name(frame):
    function, file = frame
    return f"`{function}` {Path(file).name if _package(frame) == NATIVE else _short_path(file)}"
