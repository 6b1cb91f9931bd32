"""Runs seeds: `python -m tests.simulator FIRST [COUNT] [--fuzz KIND] [-v]`."""

import argparse
import sys
import traceback
from collections import Counter
from functools import partial

from tests.simulator.fuzzing import ATTACKS, fuzz
from tests.simulator.story import simulate
from tests.simulator.world import Failed

parser = argparse.ArgumentParser(prog="python -m tests.simulator")
parser.add_argument("first", type=int)
parser.add_argument("count", type=int, nargs="?", default=1)
parser.add_argument("-v", "--verbose", action="store_true", help="print every event")
parser.add_argument("--fuzz", choices=ATTACKS, help="send bad input instead")
options = parser.parse_args()
run = partial(fuzz, options.fuzz) if options.fuzz else simulate

totals = Counter()
for seed in range(options.first, options.first + options.count):
    try:
        world = run(seed, options.verbose)
    except Failed as failure:
        totals["failed"] += 1
        if options.count == 1:
            traceback.print_exception(failure)
        else:
            where = [frame.name for frame in traceback.extract_tb(failure.__cause__.__traceback__)]
            print(f"{seed}: {failure.__cause__!r:.150} in {where[-3:]}", flush=True)
    else:
        totals += world.seen + Counter(passed=1)
        if options.verbose:
            print(f"fingerprint: {world.fingerprint:08x}")
    if seed % 100 == 99:
        print(f"up to seed {seed}: {totals['passed']} passed", flush=True)
print(", ".join(f"{name}: {count}" for name, count in sorted(totals.items())))
sys.exit(bool(totals["failed"]))
