"""Who may use the gateway over HTTP: from which host and origin, and with which token."""

import hashlib
import os
import secrets
import socket
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from tooltare import paths
from tooltare.config.variables import expand
from tooltare.errors import TooltareError
from tooltare.files import private_dir, read_text, write_atomic
from tooltare.settings import HttpSettings

MIN_TOKEN_CHARS = 16


@dataclass(frozen=True)
class Grant:
    """What an access token allows."""

    owner: str  # whose servers, result handles and placeholders these are
    lane: str | None = None  # the only lane it may use


ANYONE = Grant("http")


def token_file() -> Path:
    return paths.state_dir() / "http-token"


class AccessTokens:
    """The tokens that are let in: the user's own, made on first use, and those of `[http.tokens]`."""

    def __init__(self, settings: HttpSettings) -> None:
        self._grants: dict[bytes, Grant] = {}
        self._add(_own_token(), str(token_file()), None)
        for name, entry in settings.tokens.items():
            self._add(expand(entry.token, os.environ), f"[http.tokens.{name}]", entry.lane)

    def grant(self, authorization: str) -> Grant | None:
        scheme, _, token = authorization.partition(" ")
        return self._grants.get(_digest(token)) if scheme.lower() == "bearer" else None

    def _add(self, token: str, place: str, lane: str | None) -> None:
        if len(token.strip()) < MIN_TOKEN_CHARS:
            raise TooltareError(f"The token in {place} is under {MIN_TOKEN_CHARS} characters. Use a long random one.")
        if (digest := _digest(token)) in self._grants:
            raise TooltareError(f"The token in {place} is used twice. Give each entry its own.")
        self._grants[digest] = Grant(f"http-{hashlib.sha256(digest).hexdigest()[:32]}", lane)


class AllowedHosts:
    """Checks the Host and Origin headers, against DNS rebinding.

    A web page can make its own host name point here, but it can't send an IP address or this machine's name as Host.
    """

    def __init__(self, settings: HttpSettings, bound: str, *, loopback: bool) -> None:
        own = ["localhost", bound] + ([] if loopback else [socket.gethostname()])
        self._names = {_hostname(name) for name in (*own, *settings.allowed_hosts)} - {""}
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}

    def fault(self, host: str, origin: str | None) -> str | None:
        name = _hostname(host)
        if name not in self._names and not _is_address(name):
            return "This Host is not allowed. Add it to `allowed_hosts` under [http]."
        if origin is not None and origin.lower() not in {
            *self._origins,
            *(f"http{s}://{host.lower()}" for s in ("", "s")),
        }:
            return "This Origin is not allowed. Add it to `allowed_origins` under [http]."
        return None


def _hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


def _digest(token: str) -> bytes:
    """Tokens are looked up by digest, so the time that a look-up takes says nothing of any token."""
    return hashlib.sha256(token.strip().encode(errors="replace")).digest()


def _own_token() -> str:
    file = token_file()
    try:
        if not file.exists():
            with FileLock(private_dir(file.parent) / "http-token.lock", mode=0o600):
                if not file.exists():
                    write_atomic(file, secrets.token_urlsafe(32).encode())
    except OSError as error:
        raise TooltareError(f"Can't write the access token to {file}: {error.strerror}.") from error
    return read_text(file)
