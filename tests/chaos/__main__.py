"""Load real proxies and ledgers while breaking them, then check the money. See docs/chaos.md."""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.chaos.ledgers import RIGS
from tests.chaos.report import report
from tests.chaos.run import Plan, Run
from tests.chaos.sabotage import SABOTAGES

_NUMBERS = {
    "seed": (int, "decides every call, and the order of the faults"),
    "requests": (int, "on each ledger; more are sent until every fault has happened"),
    "seconds": (float, "after which the load on a ledger stops regardless"),
    "lease": (float, "of a hold, in seconds; the product's is 30"),
    "calm": (float, "the mean pause between faults, in seconds"),
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--ledger", nargs="+", choices=RIGS, default=list(RIGS), help="default: each in turn")
    for name, (kind, meaning) in _NUMBERS.items():
        parser.add_argument(
            f"--{name}", type=kind, default=getattr(Plan, name), help=meaning + " (default: %(default)s)"
        )
    parser.add_argument(
        "--sabotage", nargs="+", choices=SABOTAGES, default=(), help="break a rule on purpose"
    )
    options = vars(parser.parse_args())
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that the servers stop
    passed = [_passes(Plan(ledger, **options)) for ledger in options.pop("ledger")]
    return 0 if all(passed) else 1


def _passes(plan):
    folder = Path(tempfile.mkdtemp(prefix="tokentill-chaos-"))
    run = uvloop.run(Run(plan, folder).perform())
    print(report(run), flush=True)
    if run.violations:
        print(f"  The proxies' logs and state are in {folder}", flush=True)
    else:
        shutil.rmtree(folder)
    return not run.violations


sys.exit(main())
