"""Where facts live. Within a document a slot is `(section, key)`.

A section is a table's letter, the object that owns the table, and NUL. The tables that describe
the document's outline belong to no object and are keyed by object id, so that one scan finds them.
"""

from functools import lru_cache

Slot = tuple[str, str]
Place = tuple[str, str]
"""A container and one of its keys. A list's keys are its positions."""

ENTRY = "e"  # the register at each key of a map, or at a list position that was rewritten
INITIAL = "i"  # what a named object started with, or an item moved with; an entry shadows it
GENERATION = "g"  # how often a named container was removed from each key
EPOCH = "r"  # the latest removals of each key of a remove-wins map
MEMBER = "k"  # one slot per element of a set
TALLY = "n"  # a slot per replica that changed a counter, and more for its stale views
ANCHOR = "a"  # a sequence's position tree, in blocks of runs
CONTENT = "c"  # a sequence's elements, in blocks of runs
HIDDEN = "x"  # removed positions of initial content, as a bit mask per block

ORIGINS = "o\0"  # where each container was created
MOVES = "p\0"  # where it was moved to since
MARKS = "m\0"  # its latest edits
GRAVES = "d\0"  # the marks that its removers saw beneath it

RUN_TABLES = frozenset((ANCHOR, CONTENT))
OBJECT_TABLES = (ENTRY, INITIAL, GENERATION, EPOCH, MEMBER, TALLY, ANCHOR, CONTENT, HIDDEN)

ROOT = ""
"""The map above a document. Its only key, the empty one, holds the document's value."""
ROOT_PLACE: Place = (ROOT, "")
ROOT_SECTION = ENTRY + "\0"
COLLECTED = "mn0"
"""No object. A grave with this key says that the document has lost objects to collection."""

# In a space, all documents' roots sort together, so listing them reads nothing else.
DIRECTORY = "\1"
BODIES = "\2"


def section(table: str, owner: str) -> str:
    return f"{table}{owner}\0"


def body_prefix(doc: str) -> str:
    return f"{BODIES}{doc}\0"


def qualify(doc: str, local: str) -> str:
    """Return the space-wide name of a document's section."""
    return f"{DIRECTORY}{doc}\0" if local == ROOT_SECTION else f"{BODIES}{doc}\0{local}"


@lru_cache(maxsize=8)  # callers go through sorted rows
def unqualify(qualified: str) -> tuple[str, str]:
    """Return the document and its section: the inverse of `qualify`."""
    doc, _, local = qualified[1:].partition("\0")
    return doc, local or ROOT_SECTION
