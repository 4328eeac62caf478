"""The model providers that Claude Code can use, and the environment variables that choose and address each."""

from collections.abc import Mapping
from dataclasses import dataclass

from tooltare.errors import TooltareError

_DEFAULT_URL = "https://api.anthropic.com"
# With either of these variables set, no base URL decides where requests go.
UNREACHABLE = ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_USE_GATEWAY")


@dataclass(frozen=True)
class Provider:
    """A provider that Claude Code can use. `switch`, `url` and `skip_auth` are names of environment variables."""

    switch: str
    url: str
    skip_auth: str = ""
    signs_host: bool = False  # its signature covers the host's name, so no proxy can stand in between
    clashes: tuple[str, ...] = ()  # variables that the client refuses beside `url`

    def is_anthropic(self, environment: Mapping[str, str]) -> bool:
        return self is ANTHROPIC and self.upstream(environment).rstrip("/") == _DEFAULT_URL

    def upstream(self, environment: Mapping[str, str]) -> str:
        if self.signs_host and not (_is_on(environment, self.skip_auth) or environment.get("AWS_BEARER_TOKEN_BEDROCK")):
            raise TooltareError(f"With {self.switch}, requests are signed for AWS's host and can't pass a proxy.")
        if url := environment.get(self.url) or (_DEFAULT_URL if self is ANTHROPIC else None):
            return url
        raise TooltareError(f"{self.switch} is on and {self.url} is not set. Name the URL with --upstream.")


def _cloud(name: str, url: str, *, signs_host: bool = False, clashes: tuple[str, ...] = ()) -> Provider:
    switch, skip_auth = f"CLAUDE_CODE_USE_{name}", f"CLAUDE_CODE_SKIP_{name}_AUTH"
    return Provider(switch, f"ANTHROPIC_{url}_BASE_URL", skip_auth, signs_host, clashes)


ANTHROPIC = Provider("", "ANTHROPIC_BASE_URL")
CLOUDS = (
    _cloud("BEDROCK", "BEDROCK", signs_host=True),
    _cloud("FOUNDRY", "FOUNDRY", clashes=("ANTHROPIC_FOUNDRY_RESOURCE",)),
    _cloud("ANTHROPIC_AWS", "AWS", signs_host=True),
    _cloud("ANTHROPIC_GOOGLE_CLOUD", "GOOGLE_CLOUD"),
    _cloud("MANTLE", "BEDROCK_MANTLE", signs_host=True),
    _cloud("VERTEX", "VERTEX"),
)


def provider_for(environment: Mapping[str, str]) -> Provider:
    if blocker := next((name for name in UNREACHABLE if _is_on(environment, name)), None):
        raise TooltareError(f"With {blocker} set, Claude Code can't be redirected. Unset it, or measure a transcript.")
    return next((provider for provider in CLOUDS if _is_on(environment, provider.switch)), ANTHROPIC)


def _is_on(environment: Mapping[str, str], name: str) -> bool:
    return environment.get(name, "").strip().lower() not in ("", "0", "false", "no", "off")
