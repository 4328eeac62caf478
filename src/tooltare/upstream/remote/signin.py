"""Signing in to a server and out of it."""

import os
from collections.abc import Callable, Mapping
from enum import Enum, auto

from mcp.client.oauth import OAuthError, authorize_in_browser

from tooltare.config.settings import OAuth, Server
from tooltare.config.variables import expand_server
from tooltare.errors import TooltareError
from tooltare.protocol.channel import Broken
from tooltare.text import did_you_mean
from tooltare.upstream.remote.address import Address
from tooltare.upstream.remote.browser import Visit
from tooltare.upstream.remote.logins import Login, noted_servers
from tooltare.upstream.remote.oauth import Account, explain
from tooltare.upstream.remote.route import Route

# Time to find a password and a second factor, or another machine.
LOGIN_SECONDS = 600


class Farewell(Enum):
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
        except Broken as error:
            raise TooltareError(f"{name} {error}.") from None
    noted = noted_servers(name)
    if len(noted) == 1:
        return Login(name, noted[0])
    if noted:
        raise TooltareError(f"Several servers have been called {name}. Pass --config with the file that has yours.")
    hint = did_you_mean(name, servers) or " Pass --config with the file that has it."
    raise TooltareError(f"No server is called {name!r}.{hint}")


async def sign_in(login: Login, say: Callable[[str], None], *, open_browser: bool) -> tuple[str, ...]:
    """The scopes that were granted. A login that fails leaves the earlier one as it was."""
    if Address.of(login.server).has_credentials:
        raise TooltareError(f"{login.name} is sent the credentials in its `headers` or `url`. Remove them to log in.")
    try:
        Route(login.server).proxy_for(login.url)  # the SDK would report bad settings as a bare failure
        scopes = await _authorize(login, Visit(say, open_browser=open_browser))
    except OAuthError as error:
        raise TooltareError(f"Can't sign in to {login.name}: {explain(error)}.") from None
    except Broken as error:
        raise TooltareError(f"{login.name} {error}.") from None
    login.finish()
    return scopes


async def sign_out(login: Login) -> Farewell:
    if not login.started:
        return Farewell.NO_TOKENS
    try:
        auth = Account(login).auth
        if await auth.get_tokens() is None:
            return Farewell.NO_TOKENS
        return Farewell.REVOKED if await auth.delete_tokens() else Farewell.DELETED
    except (OAuthError, Broken):  # tokens that can't be read can still be erased
        return Farewell.DELETED
    finally:
        login.erase()


async def _authorize(login: Login, visit: Visit) -> tuple[str, ...]:
    oauth = login.server.oauth or OAuth()
    account = Account(login, steps=visit)
    if oauth.grant == "client_credentials":
        return (await account.auth.refresh()).scopes
    challenge = account.challenge(login.challenge) if login.challenge else None
    if oauth.client_id and not oauth.issuer:
        issuer = (await account.auth.discover()).authorization_server.issuer
        if oauth.client_secret:  # a server could name any issuer, to have the secret sent there
            raise TooltareError(
                f"{login.name} signs in at {issuer}. If its client secret is for that issuer, set `oauth.issuer` to it."
            )
        account = Account(login, issuer=issuer, steps=visit)
    await authorize_in_browser(account.auth, challenge, open_url=visit.begin, timeout=LOGIN_SECONDS)
    return (await account.auth.status()).scopes
