"""A device is an Ed25519 key and the self-signed certificate that members pin."""

import base64
import hashlib
import secrets
from datetime import UTC, datetime
from typing import Annotated, Self

import msgspec
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from crdtd.trust.encoding import Rejected

DeviceId = Annotated[str, msgspec.Meta(pattern=r"^[a-z2-7]{32}\Z")]
DeviceName = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
Certificate = Annotated[bytes, msgspec.Meta(max_length=1024)]

# Keeps a roster signature from ever being valid in TLS, which uses the same key.
_SIGNING_CONTEXT = b"crdtd roster 1\0"


def device_id(certificate: bytes) -> str:
    return base64.b32encode(hashlib.sha256(certificate).digest()[:20]).decode().lower()


def public_key(certificate: bytes) -> Ed25519PublicKey:
    """Return the key of a device certificate. One that could vouch for others is rejected."""
    try:
        parsed = x509.load_der_x509_certificate(certificate)
        key = parsed.public_key()
        is_authority = parsed.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    except Exception as error:  # the parser's exceptions share no base class
        raise Rejected("an unreadable certificate") from error
    if is_authority or not isinstance(key, Ed25519PublicKey):
        raise Rejected("a certificate that is not a device's")
    return key


def verify(certificate: bytes, body: bytes, signature: bytes) -> None:
    try:
        public_key(certificate).verify(signature, _SIGNING_CONTEXT + body)
    except InvalidSignature as error:
        raise Rejected("a forged signature") from error


class Identity:
    def __init__(self, key: Ed25519PrivateKey, certificate: x509.Certificate) -> None:
        self._key = key
        self._parsed = certificate
        self.certificate = certificate.public_bytes(serialization.Encoding.DER)
        self.device = device_id(self.certificate)

    @classmethod
    def generate(cls) -> Self:
        key = Ed25519PrivateKey.generate()
        # Anyone who connects sees the certificate, so its subject says nothing.
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, secrets.token_hex(8))])
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), serial_number=1)
            .not_valid_before(datetime(1960, 1, 1, tzinfo=UTC))
            .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .sign(key, None)
        )
        return cls(key, certificate)

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        """Raises ValueError unless `pem` holds a key and its certificate."""
        key = serialization.load_pem_private_key(pem, None)
        certificate = x509.load_pem_x509_certificate(pem)
        if not isinstance(key, Ed25519PrivateKey) or key.public_key() != certificate.public_key():
            raise ValueError("the key does not match the certificate")
        return cls(key, certificate)

    def to_pem(self) -> bytes:
        pem = serialization.Encoding.PEM
        key = self._key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return key + self._parsed.public_bytes(pem)

    def sign(self, body: bytes) -> bytes:
        return self._key.sign(_SIGNING_CONTEXT + body)
