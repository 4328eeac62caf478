"""Masking for what is no tool result: errors, resources, prompts, and what a server asks the client's model."""

from tooltare.protocol.messages import RpcError
from tooltare.protocol.result import ToolResult
from tooltare.results.results import Results


def masked_error(error: RpcError, results: Results) -> RpcError:
    return RpcError(error.code, results.mask_text(error.message), masked(error.data, results))


def masked[T](value: T, results: Results, server: str | None = None) -> T:
    """Any JSON value, with its private strings replaced."""
    if value is None:
        return value
    wrapped = results.mask(ToolResult.of({"content": [], "structuredContent": {"value": value}}), server)
    unwrapped: T = wrapped.to_dict()["structuredContent"]["value"]
    return unwrapped
