"""Keeping the vaults of one owner's replicas in step, so that a placeholder from one replica works at the others.

Masking itself never waits for this. If the shared state can't be used, a replica still masks all that it finds, and
refuses a call with a placeholder that it does not know.
"""

from contextlib import suppress
from functools import partial

import msgspec

from tooltare.errors import StateUnavailableError
from tooltare.gateway.results.scan import scan
from tooltare.gateway.results.vault import PLACEHOLDER, Hidden, Vault
from tooltare.store.state import PLACEHOLDERS, State

# Every request reads all of an owner's secrets, since one may turn up again without the name that gave it away.
MAX_SHARED_SECRETS = 2000


class _Entry(msgspec.Struct, frozen=True, array_like=True):
    hidden: Hidden | None  # None for a server's own text that only looks like a placeholder
    is_number: bool = False


class SharedVault:
    """Call `load` before a request is handled, and `publish` before its reply is sent. Both block."""

    def __init__(self, vault: Vault, state: State, owner: str, keep_hours: float) -> None:
        self._vault, self._owner = vault, owner
        self._entries = state.bucket(PLACEHOLDERS, keep_seconds=keep_hours * 3600)
        self._keys = state.bucket("placeholder-key")
        self._has_shared_key = False
        self._stored_secrets: bytes | None = None
        self._published: dict[str, Hidden] = {}

    def load(self, request: object) -> None:
        """Learn the secrets that other replicas have seen, and the placeholders in a request."""
        names = _names_in(request)
        with suppress(StateUnavailableError):
            if not self._has_shared_key:  # with one key, every replica gives a value the same placeholder
                self._vault.key = self._keys.update((), lambda key: key or self._vault.key)
                self._has_shared_key = True
            secrets, *entries = self._entries.get_all([(self._owner,), *((self._owner, name) for name in names)])
            if secrets != self._stored_secrets:
                self._vault.learn(_secrets_of(secrets))
                self._stored_secrets, self._published = secrets, {}
            for name, stored in zip(names, entries, strict=True):
                if stored:
                    self._learn(name, msgspec.json.decode(stored, type=_Entry))

    def publish(self, reply: object) -> None:
        """Share the placeholders in a reply, and any secrets that are new."""
        names = _names_in(reply)
        hidden, secrets = self._vault.hidden_in(" ".join(names)), self._vault.secrets()
        known = [name for name in names if name in hidden or self._vault.is_quoted(name)]
        entries = {name: _Entry(hidden.get(name), f"[{name}]" in self._vault.numbers) for name in known}
        with suppress(StateUnavailableError):
            if entries:
                self._entries.put_all({(self._owner, name): msgspec.json.encode(e) for name, e in entries.items()})
            if secrets != self._published:
                self._stored_secrets = self._entries.update((self._owner,), partial(self._with, secrets))
                self._published = secrets

    def _learn(self, name: str, entry: _Entry) -> None:
        if entry.hidden is None:
            self._vault.note_quoted(name)
            return
        self._vault.learn({name: entry.hidden})
        (self._vault.numbers.add if entry.is_number else self._vault.numbers.discard)(f"[{name}]")

    def _with(self, secrets: dict[str, Hidden], stored: bytes | None) -> bytes:
        self._vault.learn(shared := _secrets_of(stored))
        every = shared | self._vault.hidden_in(" ".join(list(secrets)[-MAX_SHARED_SECRETS:]))
        newest = dict(list(every.items())[-MAX_SHARED_SECRETS:])
        return stored if stored and newest == shared else msgspec.json.encode(newest)


def _secrets_of(stored: bytes | None) -> dict[str, Hidden]:
    return msgspec.json.decode(stored, type=dict[str, Hidden]) if stored else {}


def _names_in(message: object) -> list[str]:
    """In JSON, a placeholder without its brackets may follow an escape, where no word starts."""
    text = msgspec.json.encode(message).decode(errors="replace").replace("\\n", " ").replace("\\t", " ")
    return list({match["name"]: None for match in scan(PLACEHOLDER, text)})
