"""Asking a model's own server for its context window, its tokenizer and its chat template.

llama.cpp tells all three, and vLLM, Ollama and LM Studio tell the window. Only the server that the user's requests
already go to is asked. Every function here blocks.
"""

import re
from dataclasses import dataclass, replace

import httpx2
from yarl import URL

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, value_at
from tooltare.models.model import Model, model_named
from tooltare.models.rendering.served import ChatTemplate
from tooltare.models.vocabulary import Vocabulary, bundled_vocabulary_like
from tooltare.network import environment_proxy

# These endpoints run no model, so they answer at once even while the server is busy.
TIMEOUT_SECONDS = 3
# Where vLLM, llama.cpp, and routers give the window in their list of models.
_WINDOW_KEYS = (("max_model_len",), ("meta", "n_ctx"), ("context_length",), ("context_window",))


@dataclass(frozen=True)
class LocalServer:
    """What a server says of one model that it runs."""

    window: int
    vocabulary: Vocabulary | None = None
    template: ChatTemplate | None = None
    parameters: int = 0  # the model's size, which llama.cpp tells

    def model(self, name: str) -> Model:
        """The model as this server runs it. A client may have asked for it by another model's name."""
        model = replace(model_named(name), server=self)
        if self.vocabulary is None:
            return model
        return replace(model, family="other", vocabulary=self.vocabulary, own_vocabulary=True)


def ask_server(base_url: str, model: str, key: str = "") -> LocalServer | None:
    """What the server at a base URL says of a model, or None if it gives no window.

    Ollama and LM Studio know the window only while the model is loaded, so ask again after the first reply.
    """
    server = _Server(base_url, model, key)
    if window := _llama_cpp_window(server):
        parameters = value_at(_listed(server), "meta", "n_params")
        return replace(_llama_cpp(server, window), parameters=parameters if isinstance(parameters, int) else 0)
    window = _listed_window(server) or _ollama_window(server) or _lm_studio_window(server)
    return LocalServer(window) if window else None


class _Server:
    """Requests to the root of one server. One that fails gives an empty object, since each kind lacks most paths."""

    def __init__(self, base_url: str, model: str, key: str) -> None:
        url = URL(base_url)
        self.model = model
        self._silent = False
        self._http = httpx2.Client(
            base_url=str(url.with_path(url.path.rstrip("/").removesuffix("/v1"))),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            proxy=environment_proxy(url.scheme, url.host or ""),
            trust_env=False,
            timeout=TIMEOUT_SECONDS,
            # No connection is kept, so there is nothing to close.
            limits=httpx2.Limits(max_keepalive_connections=0),
        )

    def get(self, path: str, **query: str) -> JsonObject:
        return {} if self._silent else self._ask("GET", path, query=query)

    def post(self, path: str, body: JsonObject) -> JsonObject:
        return self._ask("POST", path, body={"model": self.model, **body})

    def _ask(self, method: str, path: str, query: dict[str, str] | None = None, body: object = None) -> JsonObject:
        try:
            response = self._http.request(method, path, params=query or None, json=body)
            return as_object(response.json()) if response.is_success else {}
        except httpx2.TimeoutException:
            self._silent = True  # so that a server which doesn't answer is waited for once
        except (httpx2.HTTPError, ValueError):
            pass
        return {}

    def entry(self, models: object, *keys: str) -> JsonObject:
        """This model's entry in a list of models, which name it under one of `keys`."""
        names = (self.model, f"{self.model}:latest")
        return next((entry for entry in as_objects(models) if any(entry.get(key) in names for key in keys)), {})


def _llama_cpp_window(server: _Server) -> int:
    """The window of one slot, which is what one request gets."""
    props = server.get("/props")
    if props.get("role") == "router":
        props = server.get("/props", model=server.model, autoload="false")
    return as_count(value_at(props, "default_generation_settings", "n_ctx"))


def _llama_cpp(server: _Server, window: int) -> LocalServer:
    def tokens(text: str, *, special: bool = False) -> list[int]:
        found = server.post("/tokenize", {"content": text, "add_special": special, "parse_special": special})
        if not isinstance(ids := found.get("tokens"), list):
            raise TooltareError("The model's server did not count a text at /tokenize.")
        return ids

    def render(messages: list[JsonObject], tools: list[JsonObject]) -> str:
        return as_string(server.post("/apply-template", {"messages": messages, "tools": tools}).get("prompt"))

    try:
        vocabulary = bundled_vocabulary_like(tokens) or Vocabulary("of the server", lambda: lambda t: len(tokens(t)))
    except TooltareError:
        return LocalServer(window)
    return LocalServer(window, vocabulary, ChatTemplate(render, lambda text: len(tokens(text, special=True))))


def _listed(server: _Server) -> JsonObject:
    models = as_objects(server.get("/v1/models").get("data"))
    return models[0] if len(models) == 1 else server.entry(models, "id")


def _listed_window(server: _Server) -> int:
    entry = _listed(server)
    return next(filter(None, (as_count(value_at(entry, *keys)) for keys in _WINDOW_KEYS)), 0)


def _ollama_window(server: _Server) -> int:
    """The window that the model was loaded with, or will be. The longest that it could take is usually far more."""
    running = server.get("/api/ps")
    if window := as_count(server.entry(running.get("models"), "name", "model").get("context_length")):
        return window
    if not (running or server.get("/api/version")):
        return 0
    found = re.search(r"^num_ctx\s+(\d+)", as_string(server.post("/api/show", {}).get("parameters")), re.M)
    return int(found[1]) if found else 0


def _lm_studio_window(server: _Server) -> int:
    models = as_objects(server.get("/api/v0/models").get("data"))
    loaded = [entry for entry in models if entry.get("state") == "loaded" and entry.get("type") != "embeddings"]
    # It answers a name that it doesn't know with the one model that is loaded.
    entry = server.entry(models, "id") or (loaded[0] if len(loaded) == 1 else {})
    return as_count(entry.get("loaded_context_length"))
