"""A server's URL and headers, checked before anything is sent."""

import base64
import re
from dataclasses import dataclass
from typing import Self

import httpx2

from tooltare.config.settings import Server
from tooltare.protocol.channel import Broken

_HEADER_NAME = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_HOST = re.compile(rb"[\w.:-]+")
_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, repr=False)
class Address:
    url: httpx2.URL  # its user and password have become the `authorization` header
    headers: dict[str, str]  # with names in lower case

    @classmethod
    def of(cls, server: Server) -> Self:
        url = web_url(server.url or "")
        if url is None:
            raise Broken("has a `url` that is not an http or https address: write it as https://example.com/mcp")
        headers = {}
        if url.userinfo:
            headers["authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        for name, value in server.headers.items():
            if not _HEADER_NAME.fullmatch(name.strip()):
                raise Broken('has an invalid name in its `headers`: write each as Name = "value"')
            if _CONTROLS.search(value.strip()):
                raise Broken(f"has a line break or a control character in its {name.strip()} header: remove it")
            if value.strip():
                headers[name.strip().lower()] = value.strip()
        return cls(url.copy_with(userinfo=b"", fragment=None), headers)

    @property
    def has_credentials(self) -> bool:
        """Whether the user's own `Authorization` is sent, which leaves no place for a login."""
        return "authorization" in self.headers


def web_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL | None:
    try:
        url = base.join(text.strip()) if base else httpx2.URL(text.strip())
        usable = url.scheme in ("http", "https") and _HOST.fullmatch(url.raw_host) and 0 <= (url.port or 0) < 2**16
    except (httpx2.InvalidURL, ValueError):
        return None
    return url if usable else None


def origin(url: httpx2.URL) -> str:
    """All of a URL that may be shown: its path and query can hold a key."""
    return f"{url.scheme}://{url.netloc.decode()}"


def stays_home(start: httpx2.URL, target: httpx2.URL) -> bool:
    """Whether what was meant for `start` may go to `target`: the same origin, or its https twin."""
    upgraded = target.scheme == "https" and start.port is None and target.netloc == start.netloc
    return upgraded or origin(target) == origin(start)
