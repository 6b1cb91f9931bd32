"""A small edit reads as many slots in a large document as in a small one."""

import pytest

from crdtd.document import reading
from crdtd.lattice.cells import Cells
from tests.core.devices import Device, meet


def rows(size, value):
    return {"rows": {f"k{index}": {"v": value} for index in range(size)}}


def with_conflicts(a, b, size):
    a.put(rows(size, 1))
    b.put(rows(size, 2))


def revived(a, b, size):
    a.apply({"op": "remove", "path": "/rows"})
    b.put(1, "/rows/k1/v")


@pytest.mark.parametrize("history", [with_conflicts, revived])
def test_an_edit_costs_the_same_at_any_size(history, monkeypatch):
    reads = []
    get = Cells.get
    monkeypatch.setattr(Cells, "get", lambda *args: reads.append(args) or get(*args))

    def cost(size):
        a, b = Device(1), Device(2)
        a.put(rows(size, 0))
        b.pull(a)
        history(a, b, size)
        meet(a, b)
        reads.clear()
        a.put(3, "/rows/k2/v")
        return len(reads)

    assert cost(300) == cost(10)


def test_reading_one_element_of_a_set_fits_a_small_budget():
    device = Device(1)
    device.apply({"op": "add", "path": "", "type": "set", "value": [[n] for n in range(100, 400)]})
    device.document.cells.budget = 20
    assert reading.get(device.document, ["7", "0"]) == 107
