"""TLS 1.3 contexts. They prove who holds a key; whether it is a member's is the caller's check."""

import ssl
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME: a wrong clock must not matter


def client_context(identity_file: Path | None) -> ssl.SSLContext:
    """With no identity the connection is a guest's, good only for pairing and introductions."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # the dialler pins the certificate before it says anything
    if identity_file:
        context.load_cert_chain(identity_file)
    return context


def server_context(identity_file: Path, known: Iterable[bytes]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME
    context.num_tickets = 0  # a resumed session would skip verification
    context.load_cert_chain(identity_file)
    for certificate in known:
        # One member's odd certificate must shut out that member only.
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate)
    return context
