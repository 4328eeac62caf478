"""Where the proxy listens, and where a request goes from there."""

import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING

from yarl import URL

from tooltare.errors import TooltareError
from tooltare.network import is_loopback, listen_address, url_of

if TYPE_CHECKING:
    from tooltare.models.local_server import LocalServer


@dataclass(frozen=True)
class ModelServer:
    """The base URL that the relay forwards to."""

    url: URL
    # The user typed this URL, so they may also repeat its path, such as `/v1`, after the proxy's address.
    typed: bool = False

    @classmethod
    def parse(cls, text: str, *, typed: bool = False) -> "ModelServer":
        problem = TooltareError("The upstream must be an http or https URL, such as http://localhost:8000/v1.")
        try:
            url = URL(text.strip())
        except ValueError:
            raise problem from None
        if url.scheme not in ("http", "https") or not url.host:
            raise problem
        return cls(url, typed)

    def __str__(self) -> str:
        """The URL without its password and query, which may hold a key."""
        return f"{self.url.origin()}{self.url.raw_path.rstrip('/')}"

    def ask(self, model: str, key: str) -> "LocalServer | None":
        """What the server says of a model. Blocks. A local server may answer to the name of a provider's model."""
        from tooltare.models.local_server import ask_server
        from tooltare.models.model import model_named

        may_be_local = self.url.scheme == "http" or model_named(model).is_open
        return ask_server(str(self.url), model, key) if may_be_local else None

    def target(self, path: str, query: str) -> URL:
        """The request's own path and query, with their escapes untouched, under the upstream's."""
        prefix = self.url.raw_path.rstrip("/")
        if not (self.typed and path.startswith(f"{prefix}/")):
            path = prefix + path
        query = "&".join(filter(None, (self.url.raw_query_string, query)))
        return URL.build(
            scheme=self.url.scheme,
            authority=self.url.origin().raw_authority,
            path=path,
            query_string=query,
            encoded=True,
        )


def listener_for(upstream: ModelServer, address: str) -> socket.socket:
    """The proxy's socket. It is opened before the client starts, so that no client is pointed at a dead port."""
    host, port = listen_address(address)
    if not is_loopback(host):
        raise TooltareError(f"The proxy carries keys in clear, so it listens on loopback only. Use 127.0.0.1:{port}.")
    if is_loopback(upstream.url.host or "") and upstream.url.port == port:
        raise TooltareError("The upstream has the proxy's own port. Give another --listen, or the model as --upstream.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise TooltareError(f"Can't listen on {host}:{port}: {cause}. Choose another --listen.") from error


def url_at(listener: socket.socket) -> str:
    return url_of(*listener.getsockname()[:2])
