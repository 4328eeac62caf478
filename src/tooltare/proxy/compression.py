"""Unpacking the copy of a body. A stream that was cut short gives what it holds."""

import sys
import zlib
from collections.abc import Callable

import brotli  # type: ignore[import-untyped]

from tooltare.errors import TooltareError
from tooltare.proxy.record.exchange import MAX_BODY_BYTES, Body

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def _inflate(data: bytes) -> bytes:
    return _frames(data, lambda: zlib.decompressobj(zlib.MAX_WBITS | 32))  # 32 takes either header


def _frames(data: bytes, reader: "Callable[[], zlib._Decompress | zstd.ZstdDecompressor]") -> bytes:
    """A server that flushes each event may end a frame each time."""
    whole = bytearray()
    while data and len(whole) < MAX_BODY_BYTES:
        frame = reader()
        whole += frame.decompress(data, MAX_BODY_BYTES)
        data = frame.unused_data
    return bytes(whole)


_CODINGS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "identity": bytes,
    "gzip": _inflate,
    "deflate": _inflate,
    "br": lambda data: brotli.Decompressor().process(data, output_buffer_limit=MAX_BODY_BYTES),
    "zstd": lambda data: _frames(data, zstd.ZstdDecompressor),
}


def unpacked(body: Body) -> bytes:
    try:
        return _CODINGS[body.encoding.strip().lower()](body.data)
    except (KeyError, zlib.error, zstd.ZstdError, brotli.error):
        raise TooltareError(f"Its body can't be unpacked as {body.encoding!r}.") from None
