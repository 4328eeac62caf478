"""Which provider OpenCode will use, and where that one sends its requests."""

import os
import re
from pathlib import Path

from tooltare.clients.folders import from_variable
from tooltare.documents import parse_document, read_if_present
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at, objects_at, strings_at

# The packages that obey `baseURL` and speak an API that tooltare reads.
_PACKAGES = re.compile(
    r"@ai-sdk/(openai(-compatible)?|anthropic|google|azure|xai|groq|mistral|cerebras|deepinfra|togetherai|perplexity)"
    r"|@openrouter/ai-sdk-provider"
)
# The built-in providers that use other packages.
_OTHERS = re.compile(
    r"amazon-bedrock|google-vertex.*|cloudflare-ai-gateway|gitlab|sap-ai-core|vercel|cohere|watsonx"
    r"|merge-gateway|salad-cloud|venice|qvac|aihubmix"
)
# The variable that switches each one on, and the URL that its package has built in.
_USUAL = {
    "anthropic": ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1"),
    "openai": ("OPENAI_API_KEY", "https://api.openai.com/v1"),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "https://generativelanguage.googleapis.com/v1beta"),
    "openrouter": ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
}


def chosen(model: object, settings: JsonObject) -> str:
    """In OpenCode's own order: the model asked for, the configured one, the last used, then any provider set up."""
    named = [_filled(text).partition("/")[0] for text in (model, settings.get("model")) if isinstance(text, str)]
    named += strings_at(model, "providerID") + strings_at(settings, "model", "providerID")
    recent = [name for item in objects_at(_state(), "recent") for name in strings_at(item, "providerID")]
    keyed = [name for name, (key, _) in _USUAL.items() if os.environ.get(key)]
    logins = [name for name in _logins() if "://" not in name]
    allowed, barred = strings_at(settings, "enabled_providers"), strings_at(settings, "disabled_providers")
    usable = [*recent, *object_at(settings, "provider"), *keyed, *logins, *allowed]
    name = next(iter([*named, *(n for n in usable if n not in barred and (n in allowed or not allowed))]), "opencode")
    table = object_at(settings, "provider", name)
    models = object_at(table, "models").values()
    packages = [*strings_at(table, "npm"), *(npm for item in models for npm in strings_at(item, "provider", "npm"))]
    if _OTHERS.fullmatch(name) or not all(map(_PACKAGES.fullmatch, packages)):
        raise TooltareError(f"OpenCode's provider {name!r} can't be redirected. Pick another with --model.")
    return name


def signs_in(name: str) -> bool:
    return object_at(_logins(), name).get("type") == "oauth"


def upstream(name: str, settings: JsonObject) -> str:
    if signs_in(name):
        raise TooltareError(f"Your {name} login in OpenCode ignores base URLs, so it can't pass a proxy. Use a key.")
    table = object_at(settings, "provider", name)
    known = _stored("XDG_CACHE_HOME", ".cache", "models.json")
    urls = [*strings_at(table, "options", "baseURL"), *strings_at(table, "api"), *strings_at(known, name, "api")]
    if name in ("anthropic", "openai"):
        urls.append(os.environ.get(f"{name.upper()}_BASE_URL", ""))
    url = next(filter(None, map(_filled, [*urls, *_USUAL.get(name, ())[1:]])), "")
    if not url or "{" in url:
        raise TooltareError(f"Can't tell the base URL of OpenCode's provider {name!r}. Name it with --upstream.")
    return url


def _filled(text: str) -> str:
    return re.sub(r"\{env:(\w+)\}", lambda match: os.environ.get(match[1], ""), text)


def _logins() -> JsonObject:
    if content := os.environ.get("OPENCODE_AUTH_CONTENT"):
        return parse_document(content, Path("OPENCODE_AUTH_CONTENT"))
    return _stored("XDG_DATA_HOME", ".local/share", "auth.json")


def _state() -> JsonObject:
    return _stored("XDG_STATE_HOME", ".local/state", "model.json")


def _stored(variable: str, usual: str, name: str) -> JsonObject:
    return read_if_present(from_variable(variable, Path.home() / usual) / "opencode" / name)
