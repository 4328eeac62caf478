"""The shared state on Redis or Valkey. This module is imported only when `[store] url` is set."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

from tooltare.errors import StateUnavailableError, TooltareError
from tooltare.store.state import Bucket, Key, State, check_size, name_of

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError as error:
    raise TooltareError("`[store] url` needs the Redis client. Install `tooltare[redis]`.") from error

logger = logging.getLogger(__name__)

# The longest silence that a call waits for. The URL's `socket_timeout` and `socket_connect_timeout` override it.
TIMEOUT_SECONDS = 1.0
# After a failure, calls go on at once for this long, without trying Redis.
PAUSE_SECONDS = 1.0
KEYS_PER_COMMAND = 1000

# Runs after each write to a bucket that has a cap. KEYS: the values' expiry times, and their sizes with a total.
# ARGV: the cap, then the name and size of each value that was written.
_ENFORCE_CAP = """
local clock = redis.call('TIME')
local now, written = clock[1] * 1000 + clock[2] / 1000, {}
for i = 2, #ARGV, 2 do
    local ttl = redis.call('PTTL', ARGV[i])
    redis.call('ZADD', KEYS[1], ttl < 0 and '+inf' or now + ttl, ARGV[i])
    redis.call('HINCRBY', KEYS[2], 'total', ARGV[i + 1] - (redis.call('HGET', KEYS[2], ARGV[i]) or 0))
    redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1])
    written[ARGV[i]] = true
end
local rank = 0
while true do
    local name, expires = unpack(redis.call('ZRANGE', KEYS[1], rank, rank, 'WITHSCORES'))
    local total = tonumber(redis.call('HGET', KEYS[2], 'total') or 0)
    if not name or (total <= tonumber(ARGV[1]) and (tonumber(expires) or now) >= now) then return end
    if written[name] then
        rank = rank + 1
    else
        redis.call('HINCRBY', KEYS[2], 'total', 0 - (redis.call('HGET', KEYS[2], name) or 0))
        redis.call('HDEL', KEYS[2], name)
        redis.call('ZREM', KEYS[1], name)
        redis.call('DEL', name)
    end
end
"""


class RedisState(State):
    """One Redis database. Keys are named `tooltare:BUCKET:HASH`."""

    is_shared = True

    def __init__(self, url: str) -> None:
        timeouts = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
        # A pooled connection may be from before a restart. Every command here is safe to send twice.
        retry = Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,))
        try:
            self._client = redis.Redis.from_url(url.strip(), retry=retry, **timeouts)
            self._client.connection_pool.make_connection()  # this checks the URL's options, and opens nothing
            self._where = (parts := urlsplit(url.strip())).netloc.rpartition("@")[2] or parts.path
        except (ValueError, TypeError, redis.RedisError):  # their messages may quote the password
            form = "redis://[USER:PASSWORD@]HOST:PORT/DB, or rediss:// for TLS"
            raise TooltareError(f"`[store] url` is not a Redis URL, or has an unknown option. Write {form}.") from None
        self._failure = ""
        self._paused_until = 0.0

    def bucket(self, name: str, *, keep_seconds: float | None = None, max_bytes: int | None = None) -> Bucket:
        return _RedisBucket(self, name, keep_seconds, max_bytes)

    def check(self) -> None:
        """A write, since a full or read-only Redis still answers PING."""
        with self.client() as client:
            client.set("tooltare:writable", b"", ex=1)

    @contextmanager
    def client(self) -> Iterator[Any]:
        if time.monotonic() < self._paused_until:
            raise StateUnavailableError(self._failure)
        if self._paused_until:  # one call finds out whether Redis is back, and the others don't wait with it
            self._paused_until = time.monotonic() + PAUSE_SECONDS
        try:
            yield self._client
        except (redis.RedisError, OSError) as error:
            failure = f"Can't use Redis at {self._where}: {str(error).rstrip('.')}."
            if not self._failure:
                logger.warning("%s Calls go on, and long results pass whole.", failure)
            self._failure = failure
            is_reachable = isinstance(error, redis.ResponseError)  # a Redis that refuses writes can still be read
            self._paused_until = 0 if is_reachable else time.monotonic() + PAUSE_SECONDS
            raise StateUnavailableError(failure) from error
        self._failure, self._paused_until = "", 0


class _RedisBucket(Bucket):
    def __init__(self, state: RedisState, name: str, keep_seconds: float | None, max_bytes: int | None) -> None:
        self._state, self._prefix, self._max_bytes = state, f"tooltare:{name}:", max_bytes
        self._keep_ms = None if keep_seconds is None else math.ceil(keep_seconds * 1000)
        self._index = (f"tooltare:{name}.expiry", f"tooltare:{name}.sizes")

    def get_all(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._state.client() as client:
            return [value for some in batched(map(self._name, keys), KEYS_PER_COMMAND) for value in client.mget(some)]

    def put_all(self, values: Mapping[Key, bytes]) -> None:
        with self._state.client() as client, client.pipeline() as transaction:
            self._write(transaction, values)
            transaction.execute()

    def has(self, key: Key) -> bool:
        with self._state.client() as client:
            return bool(client.exists(self._name(key)))

    def update(self, key: Key, change: Callable[[bytes | None], bytes]) -> bytes:
        def attempt(transaction: Any) -> bytes:
            new = change(old := transaction.get(self._name(key)))
            transaction.multi()
            if new != old:
                self._write(transaction, {key: new})
            return new

        with self._state.client() as client:
            value: bytes = client.transaction(attempt, self._name(key), value_from_callable=True)
            return value

    def sweep(self) -> None:
        """Redis deletes expired values by itself."""

    def clear(self) -> int:
        with self._state.client() as client:
            names = client.scan_iter(f"{self._prefix}*", count=KEYS_PER_COMMAND)
            count: int = sum(client.delete(*some) for some in batched(names, KEYS_PER_COMMAND))
            client.delete(*self._index)
            return count

    def _name(self, key: Key) -> str:
        return self._prefix + name_of(key)

    def _write(self, transaction: Any, values: Mapping[Key, bytes]) -> None:
        check_size(values, self._max_bytes)
        for key, value in values.items():
            transaction.set(self._name(key), value, px=self._keep_ms)
        if self._max_bytes:
            sizes = [word for key, value in values.items() for word in (self._name(key), len(value))]
            transaction.eval(_ENFORCE_CAP, len(self._index), *self._index, self._max_bytes, *sizes)
