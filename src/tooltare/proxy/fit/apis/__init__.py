"""How each model API's requests and replies are edited. `tooltare.models` has their readers."""

from tooltare.proxy.fit.apis.anthropic import AnthropicDialect
from tooltare.proxy.fit.apis.base import Dialect
from tooltare.proxy.fit.apis.chat import ChatDialect
from tooltare.proxy.fit.apis.gemini import GeminiDialect
from tooltare.proxy.fit.apis.responses import ResponsesDialect

_DIALECTS = (ChatDialect(), AnthropicDialect(), ResponsesDialect(), GeminiDialect())


def dialect_for(path: str) -> Dialect | None:
    """The dialect of a URL's path, or None if the path does not ask a model for a reply in a form that is known."""
    path = path.partition("?")[0].rstrip("/")
    return next((dialect for dialect in _DIALECTS if path.endswith(dialect.paths)), None)
