"""JSON-RPC messages as bytes and back. A result's fields stay raw, so relaying one parses none of it."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from tooltare.errors import InvalidMessageError, RpcError
from tooltare.gateway.protocol.result import Fields, exact_number
from tooltare.jsondata import MAX_DEPTH, JsonObject, mend, too_deep

type RequestId = int | str
type Send = Callable[[JsonObject], None]

# A 400,000-row result that comes as both text and structured content is about 150 MB.
MAX_SERVER_BYTES = 256 * 2**20
MAX_CLIENT_BYTES = 64 * 2**20

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
OVERLOADED = -32000

_ID = rb'"id"\s*:\s*(-?\d{1,20}|"[\w .:-]{0,200}")'
_PLAIN_KEY = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
_ID_FIRST = re.compile(rb"\s*\{(?:%s,)*\s*%s" % (_PLAIN_KEY, _ID))
_ID_LAST = re.compile(rb"%s\s*(?:,%s)*\}\s*$" % (_ID, _PLAIN_KEY))
_NUMBER = re.compile(r"[0-9]{1,18}")
_NULL_RESULT = re.compile(rb'"result"\s*:\s*null')
EDGE_BYTES = 1024


def _invalid(code: int, message: str, data: bytes) -> InvalidMessageError:
    """The error for bytes that are no message. Their first or last part may give the request's id away."""
    request_id: RequestId | None = None
    if found := _ID_FIRST.match(data[:EDGE_BYTES]) or _ID_LAST.search(data[-EDGE_BYTES:]):
        request_id = found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1])
    return InvalidMessageError(code, message, request_id)


def too_large(limit: int, edges: bytes = b"") -> InvalidMessageError:
    return _invalid(INVALID_REQUEST, f"The message is over the limit of {limit // 2**20} MB.", edges)


class Message(msgspec.Struct, gc=False):
    id: int | str | None = None
    method: str | None = None
    params: dict[str, Any] | None = None
    result: Fields | None = None
    error: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(Message).decode
_decode_exactly = msgspec.json.Decoder(Message, float_hook=exact_number).decode  # arguments keep their digits
_decode_field = msgspec.json.Decoder(float_hook=float).decode  # the hook takes a number such as 1e999 too
_encode = msgspec.json.Encoder().encode


def decode(data: bytes, parse: Callable[[bytes], Message] = _decode) -> Message:
    try:
        try:
            if not data.isascii():
                data.decode()  # raw fields are not checked, and one stray byte would cost the client its connection
            return parse(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):
            return parse(mend(data))
    except msgspec.ValidationError as error:
        hint = " Send one message at a time." if data.lstrip()[:1] == b"[" else ""
        raise _invalid(INVALID_REQUEST, f"This is not a JSON-RPC message: {error}.{hint}", data) from None
    except RecursionError:
        raise _invalid(INVALID_REQUEST, "The message is nested too deeply.", data) from None
    except ValueError as error:
        raise _invalid(PARSE_ERROR, f"This is not JSON: {error}.", data) from None


def decode_from_server(data: bytes) -> Message:
    """Forgives what the SDKs' clients do, and a null result: the request would otherwise wait for ever."""
    message = decode(data)
    if message.method is None:
        if isinstance(message.id, str) and _NUMBER.fullmatch(message.id):
            message.id = int(message.id)
        if message.result is None and message.error is None and _NULL_RESULT.search(data) and b'"jsonrpc"' in data:
            message.result = {}
    return message


def decode_from_client(data: bytes) -> Message:
    message = decode(data, _decode_exactly)
    if len(data) > 2 * MAX_DEPTH and too_deep(message.params):
        raise _invalid(INVALID_REQUEST, f"The message is nested over {MAX_DEPTH} levels deep.", data)
    return message


def encode(message: JsonObject) -> bytes:
    """One line, without its end. Raw fields may hold line breaks, which in JSON can only be white space."""
    data = _encode(message)
    return data.translate(None, b"\r\n") if b"\n" in data or b"\r" in data else data


def notification(method: str, params: JsonObject | None = None) -> JsonObject:
    return {"jsonrpc": "2.0", "method": method} | ({} if params is None else {"params": params})


def parsed(fields: Fields) -> JsonObject:
    try:
        return {key: _decode_field(value) for key, value in fields.items()}
    except (ValueError, RecursionError) as error:
        raise RpcError(PARSE_ERROR, f"The reply can't be read: {error}.") from None
