"""SPAKE2 over a pairing code, bound to both certificates, with key confirmation.

Someone in the middle must show the joiner a certificate of their own. The two ends then derive
different keys, and neither proof checks.
"""

import hashlib
import hmac
from typing import Literal

from crdtd.trust.codes import Code
from crdtd.trust.encoding import Rejected

Side = Literal["joiner", "inviter"]


class Pairing:
    """One side of one attempt: send `share`, pass theirs to `finish`, then exchange proofs."""

    def __init__(self, side: Side, code: Code, *, joiner: bytes, inviter: bytes) -> None:
        # It is slow to load, and most runs never pair.
        import spake2  # type: ignore[import-untyped]

        start = spake2.SPAKE2_A if side == "joiner" else spake2.SPAKE2_B
        self._exchange = start(
            code.text.encode(),
            idA=hashlib.sha256(joiner).digest(),
            idB=hashlib.sha256(inviter).digest(),
        )
        self.share: bytes = self._exchange.start()

    def finish(self, their_share: bytes) -> "PairingKey":
        try:
            return PairingKey(self._exchange.finish(their_share))
        except Exception as error:  # the library raises plain Exception for a bad point
            raise Rejected("an invalid pairing share") from error


class PairingKey:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def proof(self, side: Side) -> bytes:
        return hmac.digest(self._key, b"crdtd pairing 1 " + side.encode(), "sha256")

    def confirms(self, side: Side, proof: bytes) -> bool:
        return hmac.compare_digest(self.proof(side), proof)


def space_tag(space: str, listener: str) -> bytes:
    """Name a space to the device `listener` in a way that only one who knows the space can read."""
    return hmac.digest(bytes.fromhex(space), b"crdtd knock 1 " + listener.encode(), "sha256")[:16]
