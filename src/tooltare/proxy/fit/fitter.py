"""The entry point: what `fit` keeps between turns, and starting each one."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from cachetools import LRUCache

from tooltare.errors import TooltareError
from tooltare.models.model import model_named
from tooltare.proxy.fit.apis import dialect_for
from tooltare.proxy.fit.clearing import Window
from tooltare.proxy.fit.offer import Offer
from tooltare.proxy.fit.request import OPENING_MESSAGES, ClientRequest, RequestReader
from tooltare.proxy.fit.search import ToolSearch
from tooltare.proxy.fit.state import StateStore
from tooltare.proxy.fit.turn import Turn
from tooltare.proxy.fit.window import TokenCounter
from tooltare.settings import Settings
from tooltare.tools.rules import Rules

if TYPE_CHECKING:
    from tooltare.models.local_server import LocalServer

# Asks the model's server about a model, with a key.
type AskServer = Callable[[str, str], LocalServer | None]


class Fitter:
    """Fits the requests of any number of conversations. It is safe to share between threads.

    `ceiling` is the context window that the user gave, and `client_ceiling` the one in the client's own config.
    `servers` are the names of the user's MCP servers. `say` tells the user when a request could not be rewritten.
    With `durable`, decisions are kept in the store, and so outlast the process.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        ceiling: int | None = None,
        reserve: int | None = None,
        client_ceiling: int | None = None,
        servers: Collection[str] = (),
        ask_server: AskServer | None = None,
        say: Callable[[str], None] = lambda _: None,
        durable: bool = True,
    ) -> None:
        self.settings = settings.fit
        self.say = say
        self.lock = threading.RLock()
        self.reader = RequestReader(servers)
        self.search = ToolSearch(settings.search)
        self.states = StateStore(durable=durable)
        # Other options would have led to other decisions, so they make it another conversation.
        self.seed = repr((settings.fit, ceiling, reserve)).encode()
        self._ceiling, self._reserve, self._client_ceiling = ceiling, reserve, client_ceiling
        self._ask_server = ask_server
        self._keep = Rules(settings.fit.keep)
        self._offers: LRUCache[object, Offer] = LRUCache(64)
        self._counters: dict[str, TokenCounter] = {}
        self._ask_again: set[str] = set()
        self._answered: set[str] = set()
        self._refused_above: dict[str, int] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def prepare(self) -> None:
        """Start loading what the first request would wait for, and return at once."""

        def load() -> None:
            with self.lock, suppress(TooltareError):
                self.search.prepare()

        threading.Thread(target=load, name="fit start", daemon=True).start()

    def takes(self, path: str) -> bool:
        """Whether a request to this path asks a model for a reply, in an API that can be rewritten."""
        return dialect_for(path) is not None

    def begin(self, body: bytes, path: str, key: str = "", betas: str = "") -> Turn:
        """Start a turn. `path` is that of the request's URL, and `betas` its `anthropic-beta` header.

        `key` is needed only to ask the model's server.
        """
        with self.lock:
            return Turn(self, body, path, key, betas)

    def close(self) -> None:
        with self.lock:
            self.search.close()
        self.states.close()

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def offer(self, request: ClientRequest) -> Offer:
        key = (request.offered, id(request.speaker))  # an offer keeps its speaker alive
        if key not in self._offers:
            opening = [*filter(None, [request.system]), *request.messages[:OPENING_MESSAGES]]
            self._offers[key] = Offer(request.dialect, request.offered, request.speaker, opening, self._keep)
        return self._offers[key]

    def counter(self, name: str, key: str) -> TokenCounter:
        """The counter for a model, as its server runs it."""
        if name not in self._counters or name in self._ask_again:
            self._ask_again.discard(name)
            server = self._ask_server(name, key) if self._ask_server else None
            if server or name not in self._counters:
                self._counters[name] = TokenCounter(server.model(name) if server else model_named(name))
        return self._counters[name]

    def window(self, counter: TokenCounter) -> Window | None:
        """The window that requests to this model must fit in, if anything says what it is."""
        refused = self._refused_above.get(counter.model.name)
        ceiling = counter.model.choose_ceiling(given=self._ceiling, client=self._client_ceiling, refused=refused)
        return Window(ceiling, self._reserve) if ceiling else None

    def note_answer(self, counter: TokenCounter) -> None:
        """Ollama and LM Studio tell a model's window only once it is loaded."""
        if counter.model.name not in self._answered and counter.model.is_open and not counter.model.server:
            self._ask_again.add(counter.model.name)
        self._answered.add(counter.model.name)

    def note_window(self, counter: TokenCounter, ceiling: int) -> None:
        self._refused_above[counter.model.name] = ceiling
