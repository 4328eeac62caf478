"""Where the proxy listens, and where a request goes from there."""

from dataclasses import dataclass

from yarl import URL

from tooltare.errors import TooltareError
from tooltare.network import is_loopback, listen_address


def loopback_address(text: str) -> tuple[str, int]:
    host, port = listen_address(text)
    if not is_loopback(host):
        raise TooltareError(f"The proxy carries keys in clear, so it listens on loopback only. Use 127.0.0.1:{port}.")
    return host, port


@dataclass(frozen=True)
class Upstream:
    url: URL
    # Someone who types the proxy's address into an agent often repeats the upstream's `/v1` after it.
    typed: bool = False

    @classmethod
    def parse(cls, text: str, *, typed: bool = False) -> "Upstream":
        problem = TooltareError("The upstream must be an http or https URL, such as http://localhost:8000/v1.")
        try:
            url = URL(text.strip())
        except ValueError:
            raise problem from None
        if url.scheme not in ("http", "https") or not url.host:
            raise problem
        return cls(url, typed)

    def __str__(self) -> str:
        """Without a password or a query, which may hold a key."""
        return f"{self.url.origin()}{self.url.raw_path.rstrip('/')}"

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
