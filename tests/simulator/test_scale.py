import math

import pytest

from crdtd.net.neighbours import RINGS
from tests.simulator.mesh import Mesh

_ROUNDS_PER_HOP = 3  # announce, pull, deliver


@pytest.mark.parametrize("round_seconds", [0.001, 0.2])
def test_a_full_mesh_of_24_receives_each_delta_about_once(round_seconds):
    mesh = Mesh(24, round_seconds)
    for key in range(4):
        for device in mesh.replicas:
            mesh.write(device, key)
        mesh.step()
    mesh.converge(limit=50)
    for _ in range(10):  # a second copy could still come
        mesh.step()
    assert len(mesh.roots()) == 1
    assert min(mesh.deltas_received.values()) >= 4 * 23
    assert max(mesh.deltas_received.values()) <= 1.5 * 4 * 23


@pytest.mark.parametrize(
    "size", [50, *(pytest.param(size, marks=pytest.mark.soak) for size in (125, 250, 500))]
)
def test_large_spaces_converge_in_logarithmic_rounds_with_few_connections(size):
    mesh, writers = Mesh(size, round_seconds=0.2), 10
    for device in mesh.rng.sample(list(mesh.replicas), writers):
        mesh.write(device, device)
    rounds = mesh.converge(limit=_ROUNDS_PER_HOP * math.ceil(math.log2(size)))
    connections = max(len(gossip.sessions) for gossip in mesh.gossips.values())
    copies = sum(mesh.deltas_received.values()) / writers / (size - 1)
    print(f"{size} devices: {rounds} rounds, {connections} connections, {copies:.2f} copies")
    assert len(mesh.roots()) == 1
    assert connections <= 2 * RINGS
    assert copies <= 1.5
