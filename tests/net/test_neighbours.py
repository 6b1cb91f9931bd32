import random

from crdtd.net.neighbours import RINGS, neighbours


def graph(roles, offline=frozenset()):
    edges = {device: set() for device in roles.keys() - offline}
    for device in edges:
        for other in neighbours(device, roles, offline) - offline:
            edges[device].add(other)
            edges[other].add(device)
    return edges


def hops_to_reach_all(edges, start, relays):
    reached, hops = {start}, 0
    while reached != edges.keys():
        grown = reached.union(*(edges[device] for device in reached & relays))
        assert grown != reached, "the graph is split"
        reached, hops = grown, hops + 1
    return hops


def test_a_small_space_is_a_full_mesh():
    roles = {f"d{n}": "writer" for n in range(30)}
    assert neighbours("d0", roles) == roles.keys() - {"d0"}


def test_a_large_space_has_few_links_and_short_paths():
    roles = {f"d{n}": "writer" for n in range(300)}
    edges = graph(roles)
    assert max(map(len, edges.values())) <= 2 * RINGS
    assert hops_to_reach_all(edges, "d0", roles.keys()) <= 5


def test_it_stays_connected_with_most_devices_off_and_no_reader_relaying():
    roles = {f"d{n}": "reader" if n % 2 else "writer" for n in range(200)}
    offline = set(random.Random(0).sample(sorted(roles.keys() - {"d0"}), 160))
    writers = {device for device, role in roles.items() if role == "writer"}
    assert hops_to_reach_all(graph(roles, offline), "d0", writers) <= 5
