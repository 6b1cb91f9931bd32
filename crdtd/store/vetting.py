"""Checks a page from outside, once. What passes is safe to read, and to make new pages from."""

from collections.abc import Sequence
from operator import lt
from typing import Annotated, Any

from msgspec import Meta, Struct

from crdtd.lattice import encoding, slots, validation
from crdtd.lattice.encoding import Malformed
from crdtd.lattice.facts import Cell, Counter
from crdtd.store import columns
from crdtd.store.page import MAX_LEVEL, MAX_ROWS, Page, unseal

_Rows = Meta(min_length=1, max_length=MAX_ROWS)
_Codes = bytes | tuple[Annotated[int, Meta(ge=0)], ...]
_Width = Annotated[int, Meta(ge=0, le=encoding.MAX_BYTES)]
_Column = str | tuple[Any, ...]
_Numbers = tuple[int, ...]


class _Slots(Struct, array_like=True, forbid_unknown_fields=True):
    level: Annotated[int, Meta(ge=0, le=MAX_LEVEL)]
    sections: Annotated[tuple[str, ...], _Rows]
    section_codes: _Codes
    key_width: _Width
    keys: str | tuple[str, ...]


class _Branch(_Slots):
    hashes: Annotated[tuple[Annotated[bytes, Meta(min_length=32, max_length=32)], ...], _Rows]
    hash_codes: _Codes
    notable: Annotated[tuple[bool, ...], _Rows]
    notable_codes: _Codes


class _Leaf(_Slots):
    counters: Annotated[tuple[Counter, ...], _Rows]
    counter_codes: _Codes
    replicas: Annotated[tuple[Annotated[int, Meta(ge=0, le=(1 << 63) - 1)], ...], _Rows]
    replica_codes: _Codes
    payload_width: _Width
    payloads: _Column


class _LeafWithRuns(_Leaf):
    counts: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], _Rows]
    bases: _Numbers
    authors: _Numbers
    gaps: _Numbers
    extra_lengths: _Numbers
    data_width: _Width
    data: _Column


_SHAPES = {len(shape.__struct_fields__): shape for shape in (_Branch, _Leaf, _LeafWithRuns)}


def vetted(digest: bytes, compressed: bytes) -> Page:
    """Raises `Malformed` on a wrong hash, and on any unsafe content."""
    plain = unseal(digest, compressed)
    _check_fields(fields := encoding.decode_unchecked(plain))
    _check_rows(page := Page.from_fields(fields, len(plain)))
    return page


def _check_fields(fields: Any) -> None:
    if type(fields) is not tuple or (shape := _SHAPES.get(len(fields))) is None:
        raise Malformed("a page has the wrong number of fields")
    page = encoding.check(fields, shape)
    if bool(page.level) != (shape is _Branch):
        raise Malformed("a page's fields do not fit its level")
    if shape is _Leaf and 0 in page.replicas:
        raise Malformed("a page lacks the columns for its runs")
    for distinct, codes in (fields[1:3], fields[5:7], fields[7:9]):
        if not 0 < len(codes) <= MAX_ROWS or len(codes) != len(page.section_codes):
            raise Malformed("a page's columns differ in length")
        if codes.count(0) < len(codes) and max(codes) >= len(distinct):
            raise Malformed("a page has a code for no value")
    if len(columns.split(page.key_width, page.keys)) != len(page.section_codes):
        raise Malformed("a page's columns differ in length")
    names, codes = page.sections, page.section_codes
    if names[1:] and not (all(map(lt, names, names[1:])) and list(codes) == sorted(codes)):
        raise Malformed("a page's sections are out of order")


def _check_rows(page: Page) -> None:
    all_keys = list(page.keys)
    if len(page.values[-1]) != len(all_keys):
        raise Malformed("a page's columns differ in length")
    for section, start, stop in page.spans():
        keys = all_keys[start:stop]
        if not all(map(lt, keys, keys[1:])):
            raise Malformed("a page's keys are out of order")
        if page.level:
            continue
        doc, local = slots.unqualify(section)
        validation.check_document_name(doc)
        if slots.qualify(doc, local) != section:
            raise Malformed("bad section")
        counters, replicas, column = page.values
        payloads: Sequence[Any]
        if local[0] in slots.RUN_TABLES or not (
            counters.lacks(0, start, stop) and replicas.lacks(0, start, stop)
        ):
            payloads = [fact[-1] for i in range(start, stop) for fact in _checked(page, i, local)]
        else:
            # One string stands for a column that can hold nothing else.
            payloads = ("",) if type(column) is columns.Strings else column[start:stop]
        validation.check_contents(local, keys, payloads)


def _checked(page: Page, index: int, section: str) -> Cell:
    try:
        cell = page.cell(index)
    except (TypeError, ValueError) as error:
        raise Malformed("a badly packed cell") from error
    validation.check_cell(section, cell)
    if not cell:
        raise Malformed("an empty cell")
    if not all(fact[0] for fact in cell):  # alone in a row, it would read as several facts
        raise Malformed("a fact has no counter")
    return cell
