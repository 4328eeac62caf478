"""One server's OAuth account. The SDK runs the protocol, and locks its store so that only one process refreshes."""

import hashlib

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    client_credentials,
)

from tooltare.errors import UpstreamError
from tooltare.gateway.upstream.remote.address import ConnectionPools, reason_of
from tooltare.gateway.upstream.remote.credentials import Login
from tooltare.settings import OAuth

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
