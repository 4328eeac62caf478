"""The client that the conformance suite starts for each scenario: tooltare's upstream side, and a scripted user.

The suite gives the server's URL as the last argument, and the scenario, revision and context in the environment.
"""

import asyncio
import json
import os
import re
import sys
import tempfile

import httpx2

from tooltare.errors import UpstreamError
from tooltare.gateway.protocol import eras
from tooltare.gateway.protocol.exchange import Caller
from tooltare.gateway.upstream.client_context import ClientContext
from tooltare.gateway.upstream.remote.credentials import Login
from tooltare.gateway.upstream.remote.oauth import Account, sign_in
from tooltare.gateway.upstream.upstream import Upstream
from tooltare.jsondata import JsonObject
from tooltare.settings import OAuth, Server

NAME = "conformance"
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
# The suite's issuers accept this address as a client id. Nothing fetches it.
METADATA_URL = "https://conformance-test.local/client-metadata.json"
# A user who is asked again and again gives up.
MAX_LOGINS = 3
SAMPLES = {"string": "x", "integer": 1, "number": 1, "boolean": True, "object": {}, "array": []}


class User(Caller):
    """Accepts every form with its defaults, and signs in when told to."""

    def __init__(self, server: Server) -> None:
        modern = os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"] == eras.MODERN
        self.peer = eras.Peer(NAME, modern, {"elicitation": {}, "sampling": {}, "roots": {}})
        self.client = self
        self.upstream = Upstream(NAME, server, ClientContext(self))
        self._logins = 0
        self._visit: asyncio.Task[httpx2.Response] | None = None

    async def ask(self, question: JsonObject) -> JsonObject:
        fields = question["params"].get("requestedSchema", {}).get("properties", {})
        content = {name: field.get("default", SAMPLES[field["type"]]) for name, field in fields.items()}
        return {"action": "accept", "content": content}

    async def request(self, method: str, **params: object) -> None:
        while True:
            try:
                await self.upstream.ask(method, params, self)
                return
            except UpstreamError as error:
                if "tooltare login" not in str(error) or self._logins == MAX_LOGINS:
                    raise
            self._logins += 1
            await sign_in(Login(NAME, self.upstream.settings), self._read, open_browser=False)

    def _read(self, text: str) -> None:
        if address := re.search(r"http://\S+", text):
            self._visit = asyncio.create_task(asyncio.to_thread(httpx2.get, address[0], follow_redirects=True))


async def settings(url: str) -> Server:
    oauth = {key: CONTEXT[key] for key in ("client_id", "client_secret", "issuer") if key in CONTEXT}
    if "client_secret" in oauth and "issuer" not in oauth:  # whoever was given a secret knows by whom
        oauth["issuer"] = (await Account(Login(NAME, Server(url=url))).auth.discover()).authorization_server.issuer
    oauth["grant"] = "client_credentials" if "client-credentials" in SCENARIO else "browser"
    return Server(url=url, oauth=OAuth(client_metadata_url=METADATA_URL, **oauth))


def calls(tools: list[JsonObject]) -> list[JsonObject]:
    """What the scenario dictates, or else each tool once."""
    if "toolCalls" in CONTEXT:
        return list(CONTEXT["toolCalls"])
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    if "json_schema_echo" in schemas:
        return [{"name": "json_schema_echo", "arguments": {"schema": schemas["json_schema_2020_12_tool"]}}]
    if SCENARIO == "json-schema-ref-no-deref":  # its server lists a tool that it doesn't run
        return []
    return [{"name": name, "arguments": required_arguments(schema)} for name, schema in schemas.items()]


def required_arguments(schema: JsonObject) -> JsonObject:
    return {name: SAMPLES[schema["properties"][name]["type"]] for name in schema.get("required", [])}


async def main(url: str) -> None:
    user = User(await settings(url))
    try:
        await user.request("tools/list")
        await user.upstream.lists.fetched("prompts", "resources")
        assert user.upstream.manifest
        lists = user.upstream.manifest.lists
        for call in calls(lists["tools"]):
            await user.request("tools/call", **call)
        for prompt in lists.get("prompts", []):
            await user.request("prompts/get", name=prompt["name"])
        for resource in lists.get("resources", []):
            await user.request("resources/read", uri=resource["uri"])
    finally:
        await user.upstream.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["TOOLTARE_HOME"] = home
        asyncio.run(main(sys.argv[-1]))
