"""Every exception that crosses a module. Scripts run apart, and `gateway/sandbox/guest` has its own.

BaseError
├── TooltareError                  bad usage or input; the only one that users of the Python API see
│   ├── NoRequestError
│   └── StateUnavailableError
├── UpstreamError                  a request to an MCP server got no reply
│   ├── NotSentError
│   │   ├── NotListeningError
│   │   └── SessionLostError
│   ├── LoginRequiredError
│   ├── ConnectionDroppedError
│   ├── HttpStatusError
│   ├── WrongTransportError
│   └── MessageTooLargeError
├── RpcError                       a JSON-RPC error reply
│   ├── InvalidMessageError
│   └── CallEndedError
├── RequestRejectedError           an HTTP request to the gateway is turned away
├── WorkerLostError                one of our worker processes ended
└── EngineError                    the interpreter for scripts failed

Every command imports this module, so it imports nothing that takes time.
"""

from collections.abc import Awaitable, Callable, Mapping

INTERNAL_ERROR = -32603  # JSON-RPC's code for an error of no particular kind


class BaseError(Exception):
    """The root of the tree. Catch one of its branches."""


class TooltareError(BaseError):
    """Bad usage or input. Its message is one line that names the cause and the next step."""


class NoRequestError(TooltareError):
    """The file can be read, but it holds no request to a model."""


class StateUnavailableError(TooltareError):
    """The state folder, or the Redis that stands in for it, can't be used at the moment."""


class UpstreamError(BaseError):
    """A request got no reply, and may have run. The message is a clause that says why, such as "exited with code 3"."""


class NotSentError(UpstreamError):
    """The server provably did not act on the request, so it may be sent again on a new connection."""


class NotListeningError(NotSentError):
    """Nothing listens at the server's address."""


class SessionLostError(NotSentError):
    """The server no longer knows our session."""


class LoginRequiredError(UpstreamError):
    """The user has to log in, or supply a credential. `wait_for_login` returns once they may have."""

    def __init__(self, message: str, wait_for_login: Callable[[], Awaitable[None]]) -> None:
        super().__init__(message)
        self.wait_for_login = wait_for_login


class ConnectionDroppedError(UpstreamError):
    def __init__(self) -> None:
        super().__init__("dropped the connection before it had answered")


class HttpStatusError(UpstreamError):
    """The server answered an HTTP request, but not with a JSON-RPC message."""

    def __init__(self, status: int) -> None:
        from http.client import responses

        if 200 <= status < 300:
            super().__init__(f"answered HTTP {status} without an MCP reply: check its `url`")
        else:
            advice = ": check its `url`" if status in (404, 405) else ""
            super().__init__(f"answered HTTP {status} {responses.get(status, '')}".rstrip() + advice)
        self.status = status


class WrongTransportError(UpstreamError):
    """The server does not speak the old HTTP+SSE transport."""

    def __init__(self, what_it_did: object) -> None:
        super().__init__(f'{what_it_did}, so it does not speak `transport = "sse"`')


class MessageTooLargeError(UpstreamError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"sent a message over the limit of {limit // 2**20} MB")


class RpcError(BaseError):
    """An error reply, received or to be sent."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    @classmethod
    def of(cls, error: Mapping[str, object]) -> "RpcError":
        code = error.get("code")
        return cls(code if isinstance(code, int) else INTERNAL_ERROR, str(error.get("message")), error.get("data"))

    def reply(self, request_id: int | str | None) -> dict[str, object]:
        error = {"code": self.code, "message": self.message} | ({} if self.data is None else {"data": self.data})
        return {"jsonrpc": "2.0", "id": request_id, "error": error}


class InvalidMessageError(RpcError):
    """Bytes that are not a JSON-RPC message. `request_id` is the request that they belong to, if that is known."""

    def __init__(self, code: int, message: str, request_id: int | str | None) -> None:
        super().__init__(code, message)
        self.request_id = request_id


class CallEndedError(RpcError):
    """A server asked a question, but the client's request that was to carry it ended first."""

    def __init__(self) -> None:
        super().__init__(INTERNAL_ERROR, "The call has ended.")


class RequestRejectedError(BaseError):
    """An HTTP request is answered with `status`, and with `error` as its body."""

    def __init__(self, status: int, error: RpcError, request_id: int | str | None = None) -> None:
        super().__init__(error.message)
        self.status, self.reply = status, error.reply(request_id)


class WorkerLostError(BaseError):
    """A worker ended without answering. `said` is its last line on stderr, which only a failed start has."""

    def __init__(self, said: str, status: int) -> None:
        super().__init__(said or f"exit status {status}")
        self.said, self.status = said, status


class EngineError(BaseError):
    """The interpreter for scripts could not start, or crashed."""
