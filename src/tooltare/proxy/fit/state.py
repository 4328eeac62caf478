"""The decisions made for a conversation, and finding them again from its next request, after a restart too.

A state is filed under a digest of the conversation so far. So conversations that fork, or that open alike, need no
ids to keep them apart.

A hidden round is in no request of the client, so only the state has it. On disk a state is therefore sealed, with a
key that is made from the conversation and is never stored: it can be opened only by whoever has the conversation.
"""

import hashlib
import os
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from cachetools import LRUCache
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject
from tooltare.store import fit_states
from tooltare.store.database import open_store, store_path

REMEMBERED_STATES = 20_000
# How many of a conversation's last requests are looked for on disk. An earlier one is the last only after a rewind.
LOOKED_UP_ON_DISK = 400
_NONCE_BYTES = 12


class SentTool(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str
    # 0 for an ordinary tool. One that the provider defers has the number of messages that there were when it was added.
    deferred_at: int = 0
    listed: bool = True  # False if a message holds its definition, in place of `tools`


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a call to an own tool was told. Text that was read back is taken from the client's request each time."""

    text: str = ""
    loads: tuple[str, ...] = ()  # the deferred tools that it made the provider show
    piece: int = 0
    start: int = 0
    end: int = 0


class Round(msgspec.Struct, frozen=True, omit_defaults=True):
    """Messages that stand after the client's first `at`. With nothing `said`, they only load tools."""

    at: int
    answers: tuple[Answer, ...]  # one for each call
    said: tuple[JsonObject, ...] = ()
    streamed: bool = False


class ChosenStep(msgspec.Struct, frozen=True, omit_defaults=True):
    """The tools that a small model chose for a stretch of the first message, best first."""

    keys: tuple[str, ...]
    start: int
    end: int
    is_sure: bool  # enough so to point the model to the first of them
    finds_id: bool = False  # the user did not ask for this look-up, but the next step needs it


class State(msgspec.Struct, frozen=True, omit_defaults=True):
    seen: int = 0  # how many messages have been searched for tools
    holding: bool = False  # some tools are held back
    advised: bool = False  # the system prompt ends with a line of advice for a small model
    stepwise: frozenset[int] = frozenset()  # the messages of the user that end with advice on the first call
    chosen: tuple[ChosenStep, ...] = ()
    tools: tuple[SentTool, ...] = ()  # in the order in which they are sent
    pending: tuple[str, ...] = ()  # found in the last reply, and to be added with the next request
    ruled_out: tuple[str, ...] = ()  # found for the user's last message, which did not want their change made
    searches: dict[int, tuple[str, ...]] = {}  # the tools added to each result of the client's own tool search
    search_withdrawn: bool = False  # the model looped on `find_tools`
    rounds: tuple[Round, ...] = ()
    cleared: frozenset[int] = frozenset()  # the numbers of pieces. Read-back texts count down from -1
    cuts: dict[int, int] = {}  # the characters that each cut piece keeps
    scale: float = 0  # the provider's count of the last request, as a multiple of ours
    drops_thinking: bool = False
    stopped: bool = False  # requests are sent as they come


class StateStore:
    """With `durable`, states are also written to the store, off the caller's thread."""

    def __init__(self, *, durable: bool) -> None:
        self._recent: LRUCache[bytes, State] = LRUCache(REMEMBERED_STATES)
        self._writer = ThreadPoolExecutor(1, "fit states") if durable else None

    def find(self, keys: Sequence[Sequence[bytes]]) -> State | None:
        """The state under the first key that has one. Each group of keys is for one earlier request, latest first."""
        if keys and (state := self.recall(keys[0])):
            return state
        flat = [key for group in keys for key in group]
        stored = self._read(flat[:LOOKED_UP_ON_DISK])
        return next(filter(None, (self._recent.get(key) or _opened(key, stored.get(key)) for key in flat)), None)

    def recall(self, keys: Sequence[bytes]) -> State | None:
        """The same, from memory alone."""
        return next(filter(None, map(self._recent.get, keys)), None)

    def put(self, keys: Sequence[bytes], state: State, *, durable: bool = True) -> None:
        self._recent.update(dict.fromkeys(keys, state))
        if self._writer and durable:
            self._writer.submit(_write, keys, state)

    def close(self) -> None:
        if self._writer:
            self._writer.shutdown()

    def _read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        if not (keys and self._writer and store_path().exists()):
            return {}
        names = {_name(key): key for key in keys}
        with suppress(TooltareError), open_store() as store:  # a lost state costs one break of the prefix
            return {names[name]: sealed for name, sealed in fit_states.get_states(store, list(names))}
        return {}


def _name(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=16, person=b"name").digest()


def _cipher(key: bytes) -> AESGCM:
    return AESGCM(hashlib.blake2b(key, digest_size=32, person=b"seal").digest())


def _write(keys: Sequence[bytes], state: State) -> None:
    data, nonce = zlib.compress(msgspec.json.encode(state)), os.urandom(_NONCE_BYTES)
    rows = [(_name(key), nonce + _cipher(key).encrypt(nonce, data, None)) for key in keys]
    with suppress(TooltareError), open_store() as store:
        fit_states.put_states(store, rows, time.time())


def _opened(key: bytes, sealed: bytes | None) -> State | None:
    if sealed is None:
        return None
    try:
        data = _cipher(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        return msgspec.json.decode(zlib.decompress(data), type=State)
    except (InvalidTag, ValueError):
        return None
