"""Why a server can't go behind the gateway, in the same words for `import`, `install` and `run`.

Each reason is a clause about the server, and is empty where it doesn't apply.
"""

from collections.abc import Collection

from tooltare.clients.config.model import ClientConfig, ServerEntry
from tooltare.clients.config.protection import protecting_rule
from tooltare.gateway.upstream.probe import ProbeResult


def protected(setup: ClientConfig, name: str, tools: Collection[str] | None) -> str:
    rule = protecting_rule(setup, name, tools)
    return f"{rule} would stop working behind the gateway" if rule else ""


def untrusted(entry: ServerEntry) -> str:
    return f"{entry.file} is not trusted (see `tooltare trust`)"


def broken(survey: ProbeResult | None) -> str:
    return f"through the gateway it {failure(survey)}" if survey and survey.error else ""


def failure(survey: ProbeResult) -> str:
    """Without the server's own output, which may repeat its credentials."""
    return (survey.error or "").partition("\n")[0].removesuffix(" Its stderr ends:").rstrip(".")
