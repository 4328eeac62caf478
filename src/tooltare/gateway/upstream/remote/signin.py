"""Signing in to a server and out of it."""

import asyncio
import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto

import httpx2
from mcp.client.oauth import (
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    RegisteredClient,
    StepContext,
    authorize_in_browser,
)

from tooltare.config.variables import expand_server
from tooltare.errors import TooltareError, UpstreamError
from tooltare.gateway.upstream.remote.address import ConnectionPools, ServerAddress, web_url
from tooltare.gateway.upstream.remote.credentials import Login, hinted_servers
from tooltare.gateway.upstream.remote.oauth import Account, explain
from tooltare.settings import OAuth, Server
from tooltare.text import did_you_mean

# Time to find a password and a second factor, or another machine.
LOGIN_SECONDS = 600


class LoginRedirect(OAuthSteps):
    """The user's part of a login: a browser on this machine, or on another one with the last address pasted back.

    The SDK hands `begin` a short local address that redirects. Another machine needs the real one, which is kept here.
    """

    _pending: PendingAuthorization

    def __init__(self, say: Callable[[str], None], *, open_browser: bool) -> None:
        self._say = say
        self._open_browser = open_browser and _has_screen()

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        self._pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        return self._pending

    async def begin(self, local_url: str) -> None:
        """Runs until the SDK has its callback and cancels it."""
        lead = "Sign in with the browser that opens, or at" if self._open_browser else "Sign in at"
        self._say(f"{lead} this address:\n\n  {self._pending.url}\n")
        self._say("A browser on another machine ends on a page that won't load. Paste that page's address here.")
        if self._open_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(local_url,), daemon=True).start()
        lines: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=_read_lines, args=(asyncio.get_running_loop(), lines), daemon=True).start()
        while True:
            await self._hand_over((await lines.get()).strip("'\"<> \t\r\n"), httpx2.URL(local_url))

    async def _hand_over(self, text: str, listener: httpx2.URL) -> None:
        # Browsers hide the scheme, and some leave it out of a copy.
        pasted = web_url(text if "://" in text.partition("?")[0] else f"http://{text}")
        if pasted and pasted.params.get("state") == self._pending.state:
            async with httpx2.AsyncHTTPTransport() as direct:
                with suppress(httpx2.RequestError):  # the listener closes as soon as it has the address
                    await direct.handle_async_request(
                        httpx2.Request("GET", listener.copy_with(raw_path=pasted.raw_path))
                    )
        elif text:
            self._say(f"That is not this login's last page. Paste all of the address: {self._pending.redirect_uri}?...")


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal that we read from."""
    return os.name == "nt" or sys.platform == "darwin" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _read_lines(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[str]) -> None:
    # `sys.stdin` has a lock, and Python aborts at exit if a thread still holds it.
    with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as keyboard:
        for line in keyboard:
            loop.call_soon_threadsafe(lines.put_nowait, line.decode(errors="replace"))


class LogoutResult(Enum):
    NO_TOKENS = auto()
    DELETED = auto()
    REVOKED = auto()


def find_login(name: str, servers: Mapping[str, Server]) -> Login:
    """The configured server of this name, or else the one that a gateway asked a login for."""
    if name in servers:
        if not servers[name].url:
            raise TooltareError(f"{name} is a local program, so it has no login. Give it its keys in `env`.")
        try:
            return Login(name, expand_server(servers[name], os.environ))
        except UpstreamError as error:
            raise TooltareError(f"{name} {error}.") from None
    noted = hinted_servers(name)
    if len(noted) == 1:
        return Login(name, noted[0])
    if noted:
        raise TooltareError(f"Several servers have been called {name}. Pass --config with the file that has yours.")
    hint = did_you_mean(name, servers) or " Pass --config with the file that has it."
    raise TooltareError(f"No server is called {name!r}.{hint}")


async def sign_in(login: Login, say: Callable[[str], None], *, open_browser: bool) -> tuple[str, ...]:
    """The scopes that were granted. A login that fails leaves the earlier one as it was."""
    if ServerAddress.of(login.server).has_credentials:
        raise TooltareError(f"{login.name} is sent the credentials in its `headers` or `url`. Remove them to log in.")
    try:
        ConnectionPools(login.server).proxy_for(login.url)  # the SDK would report bad settings as a bare failure
        scopes = await _authorize(login, LoginRedirect(say, open_browser=open_browser))
    except OAuthError as error:
        raise TooltareError(f"Can't sign in to {login.name}: {explain(error)}.") from None
    except UpstreamError as error:
        raise TooltareError(f"{login.name} {error}.") from None
    login.finish()
    return scopes


async def sign_out(login: Login) -> LogoutResult:
    if not login.started:
        return LogoutResult.NO_TOKENS
    try:
        auth = Account(login).auth
        if await auth.get_tokens() is None:
            return LogoutResult.NO_TOKENS
        return LogoutResult.REVOKED if await auth.delete_tokens() else LogoutResult.DELETED
    except (OAuthError, UpstreamError):  # tokens that can't be read can still be erased
        return LogoutResult.DELETED
    finally:
        login.erase()


async def _authorize(login: Login, redirect: LoginRedirect) -> tuple[str, ...]:
    oauth = login.server.oauth or OAuth()
    account = Account(login, steps=redirect)
    if oauth.grant == "client_credentials":
        return (await account.auth.refresh()).scopes
    challenge = account.challenge(login.challenge) if login.challenge else None
    if oauth.client_id and not oauth.issuer:
        issuer = (await account.auth.discover()).authorization_server.issuer
        if oauth.client_secret:  # a server could name any issuer, to have the secret sent there
            raise TooltareError(
                f"{login.name} signs in at {issuer}. If its client secret is for that issuer, set `oauth.issuer` to it."
            )
        account = Account(login, issuer=issuer, steps=redirect)
    await authorize_in_browser(account.auth, challenge, open_url=redirect.begin, timeout=LOGIN_SECONDS)
    return (await account.auth.status()).scopes
