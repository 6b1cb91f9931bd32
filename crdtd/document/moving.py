"""Moves a value to another place, keeping its identity."""

from crdtd.document.transaction import Transaction
from crdtd.lattice import objects
from crdtd.lattice.objects import LIST, linked, moved_item
from crdtd.lattice.positions import position_key
from crdtd.lattice.slots import Place


def open_place(transaction: Transaction, obj: str, index: int) -> Place:
    """Make an empty position in a list for something to move to."""
    return obj, position_key(transaction.open_positions(obj, index, 1))


def move(transaction: Transaction, source: Place, target: Place) -> None:
    payload = transaction.document.rivals(*source)[0][2]
    mover = linked(payload) or moved_item(payload)
    if mover is None and source[0][:1] == LIST:
        mover = objects.item_id(source)
    if mover is None:
        transaction.remove(source)
        if target[0][:1] == LIST:
            transaction.fill(target[0], int(target[1], 16), (payload,))
        else:
            transaction.assign(target, payload)
        return
    if mover[0] == objects.ITEM:
        # Once it has moved, clearing its home leaves its values there.
        transaction.relocate(mover, target, objects.unwrapped(payload))
        transaction.remove(source)
    else:
        transaction.remove(source, spare=mover)
        transaction.relocate(mover, target)
    # Last, since the target may hold the container that the value is leaving.
    transaction.clear(target, spare=mover)
