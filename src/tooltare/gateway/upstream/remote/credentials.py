"""Stored logins, the token for each request, and what to say when a server refuses it. No browser opens from here."""

import asyncio
import hashlib
import importlib
import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from tooltare.errors import LoginRequiredError, TooltareError, UpstreamError
from tooltare.files import private_dir, read_bytes, write_atomic
from tooltare.gateway.upstream.remote.address import ServerAddress
from tooltare.paths import state_dir
from tooltare.settings import Server

if TYPE_CHECKING:
    from tooltare.gateway.upstream.remote.oauth import Account


_HINT_FILE = "note.json"
_STAMP = "stamp"
# A login is noticed before the user is back from the browser.
WATCH_SECONDS = 0.5


class LoginHint(msgspec.Struct, frozen=True):
    """What a gateway leaves on disk for `tooltare login`."""

    name: str
    # The gateway may have read another config than the terminal will. An entry that could hold a secret is left out.
    server: Server | None
    challenge: str  # the server's last `WWW-Authenticate`, which names the scopes that it wants


class Login:
    """The folder that holds one server's tokens.

    A login belongs to a name and a URL together: two entries for one URL are two accounts, and an entry whose URL has
    changed is not sent the old one's token.
    """

    def __init__(self, name: str, server: Server) -> None:
        self.name, self.server = name, server
        self.url = ServerAddress.of(server).url
        self._folder = _root() / hashlib.sha256(f"{name}\n{self.url}".encode()).hexdigest()[:32]
        self._tokens = self._folder / "tokens"

    @property
    def started(self) -> bool:
        """False means that there are no tokens, which is then known without the SDK."""
        return self._tokens.is_dir()

    def token_folder(self) -> Path:
        return private_dir(self._tokens)

    @property
    def challenge(self) -> str:
        hint = _read(self._folder / _HINT_FILE)
        return hint.challenge if hint else ""

    def save_hint(self, challenge: str) -> None:
        server, oauth = self.server, self.server.oauth
        secret = self.url.query or "@" in (server.proxy or "") or (oauth and oauth.client_secret)
        entry = Server(url=str(self.url), proxy=server.proxy, ca_file=server.ca_file, oauth=oauth)
        with suppress(OSError):  # the login works without it
            hint = LoginHint(self.name, None if secret else entry, challenge)
            write_atomic(self._folder / _HINT_FILE, msgspec.json.encode(hint), durable=False)

    @property
    def stamp(self) -> bytes:
        """Changes with each login, but not with a refresh."""
        try:
            return read_bytes(self._tokens / _STAMP)
        except TooltareError:
            return b""

    def finish(self) -> None:
        self.save_hint("")
        write_atomic(self._tokens / _STAMP, os.urandom(8), durable=False)

    def erase(self) -> None:
        shutil.rmtree(self._tokens, ignore_errors=True)


def hinted_servers(name: str) -> list[Server]:
    """The entries of this name that a gateway has asked a login for."""
    hints = (_read(path) for path in sorted(_root().glob(f"*/{_HINT_FILE}")))
    return [hint.server for hint in hints if hint and hint.name == name and hint.server]


def _root() -> Path:
    return state_dir() / "logins"


def _read(path: Path) -> LoginHint | None:
    try:
        return msgspec.json.decode(read_bytes(path), type=LoginHint)
    except (TooltareError, ValueError):
        return None


@dataclass(frozen=True, repr=False)
class AuthChallenge:
    challenge: str
    needs_scope: bool

    @classmethod
    def of(cls, status: int, challenge: str) -> Self | None:
        needs_scope = "insufficient_scope" in challenge
        return cls(challenge, needs_scope) if status == 401 or (status == 403 and needs_scope) else None


class Credentials:
    """Supplies the access token for each of a server's requests."""

    def __init__(self, name: str, server: Server) -> None:
        self._login = Login(name, server)
        self._configured = ServerAddress.of(server).has_credentials
        self._unattended = bool(server.oauth and server.oauth.grant == "client_credentials")
        self._account: Account | None = None

    async def token(self) -> str | None:
        """Read anew for each request, so that a login or a logout in another terminal counts at once."""
        account = await self._open()
        if account is None:
            return None
        token = await account.token()
        if token is None and await account.has_tokens():
            raise self._needs_login("a new login")
        return token

    async def replace(self, rejected: str | None, rejection: AuthChallenge) -> str:
        account = await self._open()
        token = account and await account.token(rejected, rejection.challenge)
        if not token or token == rejected:
            raise self.refusal(rejection)
        return token

    def refusal(self, rejection: AuthChallenge) -> UpstreamError:
        if self._configured:
            what = "needs more scopes than" if rejection.needs_scope else "refused"
            return UpstreamError(f"{what} the credentials in its `headers` or `url`: check them")
        if self._unattended:
            return UpstreamError("refused the token of its client credentials: check `oauth.scope` and `oauth.issuer`")
        self._login.save_hint(rejection.challenge)
        if self._login.server.headers and "resource_metadata" not in rejection.challenge:
            return self._needs_login("other `headers`, or a login")
        return self._needs_login("a login with more scopes" if rejection.needs_scope else "a login")

    def _needs_login(self, what: str) -> UpstreamError:
        stamp = self._login.stamp

        async def logged_in() -> None:
            while self._login.stamp == stamp:
                await asyncio.sleep(WATCH_SECONDS)

        return LoginRequiredError(f"needs {what}: run `tooltare login {shlex.quote(self._login.name)}`", logged_in)

    async def _open(self) -> "Account | None":
        if self._configured or not (self._unattended or self._login.started):
            return None
        if self._account is None:
            await asyncio.to_thread(importlib.import_module, "tooltare.gateway.upstream.remote.oauth")
            from tooltare.gateway.upstream.remote.oauth import Account

            self._account = self._account or Account(self._login)
        return self._account
