"""Prints the seconds that a fresh process takes to open a store, as a starting daemon does."""

import sys
import time
from pathlib import Path

from crdtd.safety.checks import check_unopened
from crdtd.space.opening import open_replica

if __name__ == "__main__":
    [store] = Path(sys.argv[1], "spaces").glob("*.db")
    start = time.monotonic()
    check_unopened(store)
    replica = open_replica(store, "")
    print(time.monotonic() - start)
    replica.database.close()
