import random
import time

import pytest

from crdtd.testing import eventually
from tests.mirror.conftest import displaced, holds


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(3))
def test_no_line_is_lost_or_doubled_through_races_partitions_and_kills(
    cluster, pair, mirror, tmp_path, seed
):
    rng = random.Random(seed)
    paths = [tmp_path / f"{daemon.name}.md" for daemon in pair]
    paths[0].write_text("start\n")
    mirrors = [mirror(daemon, "note", path) for daemon, path in zip(pair, paths, strict=True)]
    holds(paths[1], "start\n")

    written = ["start"]
    for number in range(400):
        side = rng.randrange(2)
        written.append(f"line{number}")
        lines = paths[side].read_text().splitlines()
        time.sleep(rng.random() * 0.04)  # the buffer may go stale meanwhile
        lines.insert(rng.randint(0, len(lines)), written[-1])
        target = rng.choice([paths[side], tmp_path / "saving"])
        target.write_text("".join(f"{line}\n" for line in lines))
        target.rename(paths[side])
        time.sleep(rng.random() * 0.04)
        match rng.randrange(60):
            case 0 | 1:
                mirrors[side].process.kill()
                mirrors[side].process.wait()
                mirrors[side] = mirror(pair[side], "note", paths[side])
            case 2:
                pair[side].kill()
                pair[side].start()
            case 3:
                cluster.partition([pair[0]], [pair[1]])
            case 4 | 5 | 6:
                cluster.heal()
    cluster.heal()

    def agreed():
        texts = {path.read_text() for path in paths} | {d.client().get("note") for d in pair}
        return len(texts) == 1

    eventually(agreed)
    assert sorted(paths[0].read_text().splitlines()) == sorted(written)
    assert displaced(paths[0]) == displaced(paths[1]) == []
