"""Who belongs to a space: a grow-only set of signed entries, and the rules for reading it.

Membership is a pure function of the set, so devices that hold the same entries agree:

- A revocation stands if its signer was ever granted admin, so no later entry can undo it and
  mutual revocations both stand.
- A grant stands if the grant it was made under stands, and every revocation of its signer (and
  every departure from that grant) keeps it.
- A member holds a standing grant that it has not given up, and is not revoked. With several
  grants it has the strongest role.
"""

import hashlib
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from crdtd.trust.encoding import Rejected
from crdtd.trust.entries import (
    ROLES,
    Departure,
    Entry,
    Grant,
    Revocation,
    Role,
    Statement,
    sign,
    space_id,
)
from crdtd.trust.identity import Identity, device_id, public_key, verify


@dataclass(frozen=True)
class Holder:
    """A device and one grant that it was given."""

    device: str
    grant_id: bytes
    grant: Grant


class Roster:
    """Immutable. `entries` is ordered so that each comes after the grant it was made under."""

    def __init__(self, entries: dict[bytes, Entry], statements: dict[bytes, Statement]) -> None:
        self.entries = entries
        self._statements = statements
        self._holders = {
            key: Holder(device_id(statement.certificate), key, statement)
            for key, statement in statements.items()
            if isinstance(statement, Grant)
        }
        founding = next(iter(entries))
        self.space = space_id(entries[founding])
        self.keeps_history = self._holders[founding].grant.history
        self.hash = hashlib.sha256(b"".join(sorted(entries))).digest()[:16]
        self.revoked = {s.device for s in statements.values() if isinstance(s, Revocation)}
        self.ever_granted = {holder.device: holder.grant for holder in self._holders.values()}
        self.members = self._current_members()

    @classmethod
    def found(cls, identity: Identity, name: str, *, history: bool = True) -> Self:
        grant = Grant(b"", identity.certificate, name, "admin", secrets.token_bytes(16), history)
        return cls.load([sign(identity, grant)])

    @classmethod
    def load(cls, entries: list[Entry]) -> Self:
        """Check a whole roster, founding grant first."""
        founding = entries[0].statement() if entries else None
        if not isinstance(founding, Grant) or founding.under or founding.role != "admin":
            raise Rejected("a roster with no founding grant")
        first = entries[0]
        verify(founding.certificate, first.body, first.signature)
        return cls({first.id: first}, {first.id: founding}).merged(entries[1:])

    def merged(self, offered: Iterable[Entry]) -> Self:
        """Return the union, or `self` if nothing is new. Entries of other spaces are left out."""
        entries, statements = dict(self.entries), dict(self._statements)
        for entry in offered:
            if entry.id in entries:
                continue
            statement = entry.statement()
            if isinstance(authority := statements.get(statement.under), Grant):
                _check(entry, statement, authority)
                entries[entry.id], statements[entry.id] = entry, statement
        return self if len(entries) == len(self.entries) else type(self)(entries, statements)

    def admitting(self, device: str, offered: list[Entry]) -> Self:
        """Take from an outsider only the grants that make `device` a member, if there are such."""
        if device in self.revoked:
            return self
        trial = self.merged(entry for entry in offered if isinstance(entry.statement(), Grant))
        return self.merged(trial.chain(device))

    def role(self, device: str) -> Role | None:
        return self.members[device].grant.role if device in self.members else None

    def roles(self) -> dict[str, str]:
        return {device: holder.grant.role for device, holder in self.members.items()}

    def chain(self, device: str) -> list[Entry]:
        """The grants from the founder down to a member; none for anyone else."""
        return self._with_ancestors([self.members[device].grant_id] if self.role(device) else [])

    def verdict(self, device: str) -> list[Entry]:
        """The least that proves to a former member that it is out."""
        lineage = {key for held in self._held_by(device) for key in self._lineage(held.grant_id)}
        devices = {self._holders[key].device for key in lineage}
        return self._with_ancestors(
            key
            for key, statement in self._statements.items()
            if (isinstance(statement, Revocation) and statement.device in devices)
            or (isinstance(statement, Departure) and statement.under in lineage)
        )

    def admitted_by(self, device: str) -> set[str]:
        """The other members whose chains pass through a grant that this device holds."""
        held = {holder.grant_id for holder in self._held_by(device)}
        return {
            member
            for member, holder in self.members.items()
            if member != device and not held.isdisjoint(self._lineage(holder.grant_id))
        }

    def granting(self, admin: Identity, certificate: bytes, name: str, role: Role) -> Self:
        under = self.members[admin.device].grant_id
        grant = Grant(under, certificate, name, role, secrets.token_bytes(16))
        return self.merged([sign(admin, grant)])

    def revoking(self, admin: Identity, device: str) -> Self:
        keeps = self._granted_under({held.grant_id for held in self._held_by(device)})
        under = self.members[admin.device].grant_id
        return self.merged([sign(admin, Revocation(under, device, keeps))])

    def leaving(self, identity: Identity) -> Self:
        return self.merged(
            sign(identity, Departure(held.grant_id, self._granted_under({held.grant_id})))
            for held in self._held_by(identity.device)
        )

    def _held_by(self, device: str) -> list[Holder]:
        return [holder for holder in self._holders.values() if holder.device == device]

    def _granted_under(self, grant_ids: set[bytes]) -> tuple[bytes, ...]:
        return tuple(sorted(k for k, h in self._holders.items() if h.grant.under in grant_ids))

    def _lineage(self, key: bytes) -> Iterator[bytes]:
        while key:
            yield key
            key = self._statements[key].under

    def _with_ancestors(self, keys: Iterable[bytes]) -> list[Entry]:
        wanted = {ancestor for key in keys for ancestor in self._lineage(key)}
        return [entry for key, entry in self.entries.items() if key in wanted]

    def _current_members(self) -> dict[str, Holder]:
        # What each revocation (by device) and each departure (by grant) lets stand.
        kept: defaultdict[str | bytes, list[set[bytes]]] = defaultdict(list)
        for statement in self._statements.values():
            if not isinstance(statement, Grant):
                ended = statement.device if isinstance(statement, Revocation) else statement.under
                kept[ended].append(set(statement.keeps))

        standing: dict[bytes, Holder] = {}
        for key, holder in self._holders.items():
            signer = standing.get(holder.grant.under)
            if not holder.grant.under or (
                signer
                and all(key in keeps for keeps in kept[signer.device] + kept[signer.grant_id])
            ):
                standing[key] = holder

        current = [h for h in standing.values() if not kept[h.device] and not kept[h.grant_id]]
        current.sort(key=lambda holder: (ROLES.index(holder.grant.role), holder.grant_id))
        return {holder.device: holder for holder in current}


def _check(entry: Entry, statement: Statement, authority: Grant) -> None:
    # The one thing that others may sign has a single form, so they cannot bloat the roster.
    if authority.role != "admin" and statement != Departure(statement.under, ()):
        raise Rejected("a roster entry that no admin signed")
    verify(authority.certificate, entry.body, entry.signature)
    if isinstance(statement, Grant):
        public_key(statement.certificate)
