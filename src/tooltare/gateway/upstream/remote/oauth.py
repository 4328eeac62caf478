"""Signing in to a server and out of it, and refreshing its tokens.

The SDK runs the protocol, and locks its store so that only one process refreshes.
"""

import asyncio
import hashlib
import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    Discovery,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    authorize_in_browser,
    client_credentials,
)

from tooltare.config.variables import expand_server
from tooltare.errors import TooltareError, UpstreamError
from tooltare.gateway.upstream.remote.address import ConnectionPools, ServerAddress, reason_of, web_url
from tooltare.gateway.upstream.remote.credentials import Login, hinted_servers
from tooltare.settings import OAuth, Server
from tooltare.text import did_you_mean

# The SDK's own remedies name its Python arguments.
_ADVICE = {
    "insecure_server_url": "use an https address",
    "issuer_not_listed": "check `oauth.issuer`",
    "client_rejected": "check `oauth.client_id` and `oauth.client_secret`",
    "port_unavailable": "close the program that uses the port, or change `oauth.callback_port`",
    "resource_mismatch": "check that `url` is the address that the server documents",
    "scope_excluded": "check `oauth.scope`",
    "store_failed": "check that tooltare's state folder can be written",
}
# Time to find a password and a second factor, or another machine.
LOGIN_SECONDS = 600


class Account:
    def __init__(self, login: Login, *, issuer: str | None = None, steps: OAuthSteps | None = None) -> None:
        """`issuer` stands in for `oauth.issuer`, where that is not set."""
        oauth = login.server.oauth or OAuth()
        try:
            app = OAuthApp(
                "tooltare",
                store=FileOAuthStore(login.token_folder(), encryption_key=None),
                client_metadata_url=oauth.client_metadata_url,
                server_settings={str(login.url): _settings(oauth, oauth.issuer or issuer)},
                steps=steps,
                http_client_factory=lambda: httpx2.AsyncClient(
                    transport=ConnectionPools(login.server), trust_env=False
                ),
            )
            self.auth = app.auth(str(login.url), user_id="local", account=_account_label(oauth))
        except (ValueError, OAuthError) as error:
            raise UpstreamError(f"has an invalid `url` or `oauth`: {_first_sentence(error)}") from None
        except OSError as error:
            raise UpstreamError(f"can't keep its tokens in {error.filename}: {error.strerror}") from None

    async def token(self, rejected: str | None = None, challenge: str | None = None) -> str | None:
        """A current token, refreshed if need be. None when only a login can give one."""
        try:
            asked = None if challenge is None else self.challenge(challenge)
            return await self.auth.get_access_token(rejected_token=rejected, challenge=asked)
        except AuthorizationRequiredError:
            return None
        except OAuthError as error:
            raise UpstreamError(f"could not get a token: {explain(error)}") from None

    async def has_tokens(self) -> bool:
        try:
            return await self.auth.get_tokens() is not None
        except OAuthError as error:
            raise UpstreamError(f"could not get a token: {explain(error)}") from None

    def challenge(self, header: str) -> Challenge | None:
        response = httpx2.Response(401, headers=[(b"www-authenticate", header.encode())])
        return Challenge.from_response(response, self.auth.server_url)


def explain(error: OAuthError) -> str:
    """A clause with the cause and, where there is one, the remedy."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} registers no clients by itself. Register one there with the redirect address "
            "http://localhost:PORT/callback, then set `oauth.client_id` and `oauth.callback_port`"
        )
    cause = _first_sentence(error)
    if error.reason == "network_error" and error.__cause__:
        return f"{cause}: {reason_of(error.__cause__)}"
    return f"{cause}; {_ADVICE[error.reason]}" if error.reason in _ADVICE else cause


def _first_sentence(error: Exception) -> str:
    text = str(error).partition(". ")[0]
    return text[0].lower() + text[1:] if text[1:2].islower() or text[1:2] == " " else text


def _account_label(oauth: OAuth) -> str | None:
    """The SDK waits up to a minute after a refusal, which a corrected secret must not inherit."""
    if oauth.grant != "client_credentials":
        return None
    return hashlib.sha256(str(oauth.client_secret).encode()).hexdigest()[:8]


def _settings(oauth: OAuth, issuer: str | None) -> ServerSettings:
    client = None
    if oauth.client_id and issuer:
        client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret or None)
    scopes = oauth.scope.split() if oauth.scope else None
    if oauth.grant == "client_credentials":
        if not (client and client.client_secret):
            raise ValueError("client credentials need `client_id`, `client_secret` and `issuer`")
        return ServerSettings(client=client, issuer=issuer, grant=client_credentials, scopes=scopes or [])
    if not 0 <= oauth.callback_port < 2**16:
        raise ValueError("`callback_port` is not a port number")
    # A client that was registered beforehand has one address, and one issuer that could send a code to it.
    fixed = oauth.client_id is not None
    address = f"localhost:{oauth.callback_port}" if fixed else f"127.0.0.1:{oauth.callback_port}/{{issuer_hash}}"
    return ServerSettings(
        client=client,
        issuer=issuer,
        scopes=scopes,
        redirect_uri=f"http://{address}/callback",
        allow_fixed_redirect_uri=fixed,
    )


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
            request = httpx2.Request("GET", listener.copy_with(raw_path=pasted.raw_path))
            async with httpx2.AsyncHTTPTransport() as direct:
                with suppress(httpx2.RequestError):  # the listener closes as soon as it has the address
                    await direct.handle_async_request(request)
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
