"""The token for each request, and what to say when a server turns one away. No browser is ever opened from here."""

import asyncio
import importlib
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from tooltare.errors import LoginRequiredError, UpstreamError
from tooltare.gateway.upstream.remote.address import Address
from tooltare.gateway.upstream.remote.logins import Login
from tooltare.settings import Server

if TYPE_CHECKING:
    from tooltare.gateway.upstream.remote.oauth import Account

# A login is noticed before the user is back from the browser.
WATCH_SECONDS = 0.5


@dataclass(frozen=True, repr=False)
class AuthChallenge:
    challenge: str
    needs_scope: bool

    @classmethod
    def of(cls, status: int, challenge: str) -> Self | None:
        needs_scope = "insufficient_scope" in challenge
        return cls(challenge, needs_scope) if status == 401 or (status == 403 and needs_scope) else None


class Credentials:
    def __init__(self, name: str, server: Server) -> None:
        self._login = Login(name, server)
        self._configured = Address.of(server).has_credentials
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
        self._login.leave_note(rejection.challenge)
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
