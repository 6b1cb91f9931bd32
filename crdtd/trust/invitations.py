"""An admin's standing offer to admit whoever proves that they know a code."""

from collections.abc import Collection
from typing import Self

import msgspec

from crdtd.trust.codes import LONG_WORDS, SHORT_WORDS, Code
from crdtd.trust.entries import Role

DEFAULT_LIFETIME_SECONDS = 600.0
_LONGEST_SHORT_LIFETIME_SECONDS = 3600.0


class Invitation(msgspec.Struct, frozen=True):
    code: Code
    role: Role
    uses: int
    expires: float
    redeemed_by: tuple[str, ...] = ()

    @classmethod
    def issue(
        cls, role: Role, uses: int, lifetime: float, now: float, taken: Collection[int]
    ) -> Self:
        short = uses == 1 and lifetime <= _LONGEST_SHORT_LIFETIME_SECONDS
        return cls(
            Code.draw(SHORT_WORDS if short else LONG_WORDS, taken), role, uses, now + lifetime
        )

    @property
    def allows_one_guess(self) -> bool:
        return len(self.code.words) == SHORT_WORDS

    def admits(self, device: str, now: float) -> bool:
        """A device that has used the code may use it again: it may have lost the answer."""
        has_room = device in self.redeemed_by or len(self.redeemed_by) < self.uses
        return has_room and now < self.expires

    def redeemed(self, device: str) -> Self:
        if device in self.redeemed_by:
            return self
        return msgspec.structs.replace(self, redeemed_by=(*self.redeemed_by, device))
