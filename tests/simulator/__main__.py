"""Runs seeds: `python -m tests.simulator FIRST [COUNT] [-v]`."""

import argparse
import sys
import traceback
from collections import Counter

from tests.simulator.story import Failed, simulate

parser = argparse.ArgumentParser(prog="python -m tests.simulator")
parser.add_argument("first", type=int)
parser.add_argument("count", type=int, nargs="?", default=1)
parser.add_argument("-v", "--verbose", action="store_true", help="print every event")
options = parser.parse_args()

totals = Counter()
for seed in range(options.first, options.first + options.count):
    try:
        world = simulate(seed, options.verbose)
    except Failed as failure:
        totals["failed"] += 1
        if options.count == 1:
            traceback.print_exception(failure)
        else:
            print(f"{seed}: {failure.__cause__!r:.200}", flush=True)
    else:
        totals += world.seen + Counter(passed=1)
        totals["fingerprint"] ^= world.fingerprint
print(", ".join(f"{name}: {count}" for name, count in sorted(totals.items())))
sys.exit(bool(totals["failed"]))
