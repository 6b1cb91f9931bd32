"""The count of conflicts follows the containers that hold them out of sight and back."""

from crdtd.document import conflicts
from tests.core.devices import Device, meet


def write(path, value, **more):
    return {"op": "add", "path": path, "value": value, **more}


def with_a_conflict_in(path, *start):
    a, b, absent = Device(1), Device(2), Device(3)
    a.apply(write("", {}))
    absent.pull(a)
    a.apply(*start)
    b.pull(a)
    a.put(1, f"{path}/k")
    b.put(2, f"{path}/k")
    meet(a, b)
    assert conflicts.count(a.document) == 1
    return a, b, absent


def test_removal_and_revival():
    a, b, _ = with_a_conflict_in("/l/0/m", write("/l", [{"m": {}}]))
    a.apply({"op": "remove", "path": "/l/0"})
    assert conflicts.count(a.document) == 0
    b.put(1, "/l/0/other")
    a.pull(b)
    assert conflicts.count(a.document) == 1


def test_losing_a_conflict_and_being_kept():
    a, _, absent = with_a_conflict_in("/m", write("/m", {}))
    for value in range(20):  # enough to win by logical time
        absent.put(value, "/m")
    a.pull(absent)
    [(path, rivals)] = conflicts.find(a.document)
    assert (path, conflicts.count(a.document)) == (("m",), 1)
    a.apply({"op": "resolve", "path": "/m", "keep": conflicts.value_id(rivals[1])})
    assert [path for path, _ in conflicts.find(a.document)] == [("m", "k")]


def test_a_removal_that_wins():
    a, b, _ = with_a_conflict_in("/m", write("/m", {}), write("/r", {"x": 0}, type="rw-map"))
    a.apply({"op": "move", "from": "/m", "path": "/r/x"})
    assert conflicts.count(a.document) == 1
    b.apply({"op": "remove", "path": "/r/x"})
    a.pull(b)
    assert conflicts.count(a.document) == 0
