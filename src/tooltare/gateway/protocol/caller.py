"""The client behind a request, as the code that serves it sees it: the same in both eras."""

from collections.abc import Callable

from tooltare.errors import RpcError
from tooltare.gateway.protocol.eras import MISSING_CAPABILITY, QUESTIONS, Peer
from tooltare.gateway.protocol.messages import INVALID_PARAMS
from tooltare.jsondata import JsonObject

# Opens every `requestState` that is made here, and not by a server.
STATE_PREFIX = "tooltare:"


class Caller:
    """The client behind a request. This base class ignores notifications and answers no question, as suits a shell."""

    peer = Peer()
    client: object = None  # the same object for all requests that are known to come from one client
    meta: JsonObject = {}  # what the request's `_meta` holds for the server
    retry: JsonObject = {}  # `inputResponses` and `requestState`, when the client is answering a modern server
    takes_questions = False  # whether a modern server's `input_required` can be the request's own result
    wants_progress = False
    log_level: str | None = None
    before_sampling: Callable[[JsonObject], JsonObject] | None = None  # edits a server's prompt for the model

    def progress(self, params: JsonObject) -> None:
        pass

    def log(self, params: JsonObject) -> None:
        pass

    def tell(self, method: str, params: JsonObject) -> None:
        """Pass on a notification that belongs to no request, if the client's era has a way to."""

    async def ask(self, question: JsonObject) -> JsonObject:
        """The client's answer to `{method, params}`. Raises RpcError when there is none."""
        raise cannot_answer(question)


class SubrequestCaller(Caller):
    """The caller of the requests that a single request of the client leads to, such as a script's calls."""

    def __init__(self, whole: Caller) -> None:
        self._whole = whole
        self._reports = 0
        self.peer, self.client, self.meta = whole.peer, whole.client, whole.meta
        self.wants_progress, self.log_level = whole.wants_progress, whole.log_level

    def progress(self, params: JsonObject) -> None:
        # Progress must only ever rise, which the figures of separate requests don't.
        self._reports += 1
        self._whole.progress({"progress": self._reports} | {k: params[k] for k in params.keys() & {"message"}})

    def log(self, params: JsonObject) -> None:
        self._whole.log(params)

    async def ask(self, question: JsonObject) -> JsonObject:
        return await self._whole.ask(question)


def cannot_answer(question: JsonObject) -> RpcError:
    method = str(question.get("method"))
    needed: JsonObject = {"requiredCapabilities": {QUESTIONS.get(method, method): {}}}
    return RpcError(MISSING_CAPABILITY, f"The server needs {method}, which this client does not offer.", needed)


def no_open_question() -> RpcError:
    """For a retry that nothing waits for. Running it as a new request could run something twice."""
    return RpcError(INVALID_PARAMS, "This answers no open question, so the request was not run.")
