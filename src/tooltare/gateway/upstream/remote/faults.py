"""What can go wrong on the way to a server, in our own words: a library's or a server's may quote the request."""

import os
import socket
import ssl
from collections.abc import Iterator

import httpx2

from tooltare.errors import (
    ConnectionDroppedError,
    NotListeningError,
    NotSentError,
    UpstreamError,
)

# Raised before any byte of the request has left.
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
# After the handshake, httpx2 lets a TLS error through as it is.
NETWORK_ERRORS = (httpx2.RequestError, OSError)


def network_fault(error: Exception, where: str) -> UpstreamError:
    if not isinstance(error, _UNSENT):
        return ConnectionDroppedError()
    refused = any(isinstance(cause, ConnectionRefusedError) for cause in _causes(error))
    return (NotListeningError if refused else NotSentError)(f"can't be reached at {where}: {reason_of(error)}")


def reason_of(error: BaseException) -> str:
    """Why a connection could not be made."""
    for cause in _causes(error):
        match cause:
            case ssl.SSLCertVerificationError():
                why = str(getattr(cause, "verify_message", "") or cause).rstrip(".")
                return f"its certificate was rejected ({why}); for a private authority, set `ca_file`"
            case ssl.SSLError():
                return "the TLS handshake failed; check that it speaks https"
            case ConnectionRefusedError():
                return "connection refused"
            case socket.gaierror():
                return "the host name was not found"
            case httpx2.TimeoutException():
                return "the connection timed out"
            case httpx2.ProxyError():
                return f"the proxy refused ({str(cause)[:60]})"
            case FileNotFoundError():
                return "the certificates that $SSL_CERT_FILE names are missing"
            case OSError(errno=int(code)):
                return os.strerror(code).lower()
    return "the connection failed"


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _causes(member)
    elif cause := error.__cause__ or error.__context__:
        yield from _causes(cause)
