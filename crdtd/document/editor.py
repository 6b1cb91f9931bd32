"""Finds, and where asked creates, the places that a transaction's paths name."""

from typing import Any

from crdtd.document import building, paths, reading
from crdtd.document.paths import Path
from crdtd.document.reading import Typed
from crdtd.document.transaction import Transaction
from crdtd.lattice.objects import LIST
from crdtd.lattice.slots import ROOT_PLACE, Place
from crdtd.lattice.types import lww
from crdtd.lattice.widths import CODE_POINTS


class Editor:
    def __init__(self, transaction: Transaction, unit: int = CODE_POINTS) -> None:
        self.transaction = transaction
        self.document = transaction.document
        self.unit = unit
        self.parents = False
        """Whether `add` creates missing parents."""

    def start_document(self) -> None:
        if not reading.exists(self.document):
            building.name(self.transaction, ROOT_PLACE, {})

    def container(self, path: Path, create: bool = False, last: Any = None) -> str:
        """Return the map or list at a path. Any that `create` makes are named maps, or `last`."""
        place, depth = ROOT_PLACE, 0
        while True:
            if not (rivals := self.document.rivals(*place)):
                if depth and not create:
                    raise paths.missing(path[:depth])
                paths.check_depth(depth + 1)
                value = {} if last is None or depth < len(path) else last
                building.name(self.transaction, place, value)
                continue
            obj = paths.container(rivals[0][2], path[:depth])
            if depth == len(path):
                return obj
            depth += 1
            place = paths.place_in(self.document, obj, path[:depth])

    def place(self, path: Path, create: bool = False) -> Place:
        if not path:
            return ROOT_PLACE
        return paths.place_in(self.document, self.container(path[:-1], create), path)

    def occupied(self, path: Path) -> Place:
        if not path:
            self.start_document()
        place = self.place(path)
        paths.winner(self.document, place, path)
        return place

    def named(self, path: Path, default: Any) -> Any:
        """Return the payload at a path, after naming `default` there if it is missing."""
        place = self.place(path, create=True)
        if not (rivals := self.document.rivals(*place)):
            building.check_nesting(default, len(path))
            building.name(self.transaction, place, default)
            rivals = self.document.rivals(*place)
        return rivals[0][2]

    def add(self, path: Path, value: Any) -> None:
        if not path:
            self.overwrite(ROOT_PLACE, value, 0)
            return
        obj = self.container(
            path[:-1], self.parents, [] if self.parents and path[-1] == "-" else None
        )
        if obj[0] != LIST:
            self.overwrite((obj, path[-1]), value, len(path))
            return
        index = paths.list_index(path, len(self.document.sequence(obj)), inserting=True)
        building.check_nesting(value, len(path))
        building.insert(self.transaction, obj, index, [value])

    def overwrite(self, place: Place, value: Any, depth: int) -> None:
        if type(value) is not Typed:
            rivals = self.document.rivals(*place)
            if rivals and type(rivals[0][2]) is tuple and lww.is_stamped(rivals[0][2]):
                value = Typed("lww", value)
        if type(value) in building.STRUCTURED:
            building.check_nesting(value, depth)
        building.assign(self.transaction, place, value)
