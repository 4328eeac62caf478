"""Tokenizers, all offline and loaded on first use, behind a cache of counts."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tooltare.errors import TooltareError
from tooltare.files import read_text

type Counter = Callable[[str], int]

# A session re-sends nearly the same text every turn. This many counts is about 10 MB, and dozens of full windows.
MAX_CACHED = 100_000


class Vocabulary:
    """Counts text, and remembers each count under the text's hash, so no text is kept."""

    def __init__(self, name: str, load: Callable[[], Counter]) -> None:
        self.name = name
        self._load = cache(load)
        self._counts: dict[bytes, int] = {}

    def count(self, text: str) -> int:
        if not text:
            return 0
        data = text.encode(errors="replace")  # JSON can hold half a surrogate pair, which no tokenizer takes
        key = hashlib.blake2b(data, digest_size=16).digest()
        tokens = self._counts.get(key)
        if tokens is None:
            if len(self._counts) >= MAX_CACHED:
                self._counts.clear()
            tokens = self._counts[key] = self._load()(data.decode())
        return tokens


@cache
def claude_vocabulary(generation: str) -> Vocabulary:
    def load() -> Counter:
        import ctok  # type: ignore[import-untyped]

        # ctok counts a whole message: its frame, into which a closing run of newlines merges.
        frame = ctok.token_count("a", generation) - 1
        return lambda text: max(1, int(ctok.token_count(text, generation) - frame + text.endswith("\n")))

    return Vocabulary(f"Claude {generation}", load)


@cache
def bundled_vocabulary(name: str) -> Vocabulary:
    def load() -> Counter:
        import splintr

        tokenizer = splintr.Tokenizer.from_pretrained(name)
        return lambda text: len(tokenizer.encode_ordinary(text))

    return Vocabulary(name, load)


def file_vocabulary(path: Path) -> Vocabulary:
    """The vocabulary of a Hugging Face `tokenizer.json`."""
    import splintr

    source = read_text(path)
    try:
        tokenizer = splintr.from_json_bytes(source.encode())
    except ValueError as error:
        raise TooltareError(f"{path} is not a tokenizer.json ({error}). Take it from the model's folder.") from error
    return Vocabulary(str(path), lambda: lambda text: len(tokenizer.encode_raw(text)))
