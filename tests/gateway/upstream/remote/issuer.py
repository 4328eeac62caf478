"""An OAuth issuer on loopback. Its refresh tokens work once, and a second use revokes every token."""

import asyncio
import base64
import hashlib
import secrets

from aiohttp import web
from yarl import URL

from tests.gateway.upstream.remote.scripted import Site

SECRET = "SECRET-of-the-client"


class Issuer(Site):
    def __init__(self):
        self.access, self.refresh, self.codes = {}, {}, {}
        self.grants, self.visits = [], []
        self.registers, self.consents, self.down = True, True, False
        self.lifetime, self.delay = 3600, 0
        self.refreshing = asyncio.Event()

    @property
    def url(self):
        return self.origin

    async def handle(self, request):
        if self.down:
            return web.Response(status=503)
        match request.path:
            case "/.well-known/oauth-authorization-server":
                return web.json_response(self._metadata())
            case "/register":
                return web.json_response(await request.json() | {"client_id": "dynamic"}, status=201)
            case "/authorize":
                return self._authorize(request.query)
            case "/token":
                return await self._token(await request.post())
            case "/revoke":
                self._revoke_all()
                return web.Response()
        return web.Response(status=404)

    def _metadata(self):
        paths = {"authorization": "authorize", "token": "token", "revocation": "revoke"}
        paths |= {"registration": "register"} if self.registers else {}
        return {f"{name}_endpoint": f"{self.url}/{path}" for name, path in paths.items()} | {
            "issuer": self.url,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
        }

    def _authorize(self, query):
        self.visits.append(query)
        code = secrets.token_hex(8)
        self.codes[code] = query
        verdict = {"code": code} if self.consents else {"error": "access_denied"}
        back = URL(query["redirect_uri"]).with_query(verdict | {"state": query["state"]})
        return web.Response(status=302, headers={"location": str(back)})

    async def _token(self, form):
        self.grants.append(form["grant_type"])
        if form.get("client_id", "confidential") == "confidential" and form.get("client_secret") != SECRET:
            return web.json_response({"error": "invalid_client", "error_description": str(dict(form))}, status=401)
        scopes = self._scopes(form)
        await asyncio.sleep(self.delay)
        if scopes is None:
            self._revoke_all()
            return web.json_response({"error": "invalid_grant", "error_description": str(dict(form))}, status=400)
        access, refresh = f"SECRET-{secrets.token_hex(8)}", f"SECRET-{secrets.token_hex(8)}"
        self.access[access] = self.refresh[refresh] = scopes
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return web.json_response(tokens | {"expires_in": self.lifetime, "scope": " ".join(scopes)})

    def _scopes(self, form):
        if form["grant_type"] == "refresh_token":
            self.refreshing.set()
            return self.refresh.pop(form["refresh_token"], None)
        if form["grant_type"] == "client_credentials":
            return form.get("scope", "").split()
        asked = self.codes.pop(form["code"])
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        return asked.get("scope", "").split() if proof.decode() == asked["code_challenge"] else None

    def _revoke_all(self):
        self.access.clear()
        self.refresh.clear()
