"""Tokenizers. All are offline, and each is loaded when it first meets a text that it has not counted."""

import atexit
import contextlib
import gc
import hashlib
import itertools
import re
import struct
from collections.abc import Callable
from functools import cache, cached_property, lru_cache
from pathlib import Path

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import read_text, write_atomic

type Counter = Callable[[str], int]

# A session re-sends nearly the same text every turn. This many counts is about 10 MB, and dozens of full windows.
MAX_IN_MEMORY = 100_000
MAX_ON_DISK = 20_000
# A short text could be guessed from its hash, and is quick to count again.
MIN_CHARS_ON_DISK = 200
_RECORD = struct.Struct("<16sI")


class CountCache:
    """Remembers each count under its text's hash. With a `file`, the counts of long texts outlast the process."""

    def __init__(self, counter: Counter, file: Path | None = None) -> None:
        self._counter = counter
        self._file = file
        self._known = _read(file) if file else {}
        self._unsaved: dict[bytes, int] = {}
        if file:
            atexit.register(self.save)

    def __call__(self, text: str) -> int:
        data = text.encode(errors="replace")  # JSON can hold half a surrogate pair, which no tokenizer takes
        key = hashlib.blake2b(data, digest_size=16).digest()
        tokens = self._known.get(key)
        if tokens is None:
            if len(self._known) >= MAX_IN_MEMORY:
                self._known, self._unsaved = {}, {}
            tokens = self._known[key] = self._counter(data.decode())
            if len(text) >= MIN_CHARS_ON_DISK:
                self._unsaved[key] = tokens
        return tokens

    def save(self) -> None:
        """A cache that can't be written only costs time."""
        if self._file and self._unsaved:
            newest = itertools.islice(reversed((_read(self._file) | self._unsaved).items()), MAX_ON_DISK)
            with contextlib.suppress(OSError):
                write_atomic(self._file, b"".join(_RECORD.pack(*entry) for entry in list(newest)[::-1]), durable=False)


def _read(file: Path) -> dict[bytes, int]:
    try:
        return dict(_RECORD.iter_unpack(file.read_bytes()))
    except (OSError, struct.error):
        return {}


# ctok takes a hundred bytes of memory for each character, so a longer text is counted in pieces.
CTOK_CHARS = 2**19
# No token of Claude's reaches past the end of a word, so a text can be cut there and each stretch counted only once.
# Digits, `+` and `/` end words too, but cutting at them would shred base64 into stretches that never come again.
_WORD_END = re.compile(r"""(?<=[A-Za-z])(?=[ \n"_.,:()\\-])""")
KEPT_STRETCHES = 30_000
MAX_KEPT_STRETCH_CHARS = 64
# The vocabularies that local models have most often. Each takes a moment to load, so the likeliest come first.
_COMMONEST = ("qwen3", "llama3", "o200k_base", "gemma3", "mistral_v3", "glm4", "deepseek_v3", "phi4", "kimi_k2")
# Vocabularies that grew from the same one differ in digits, white space and other scripts.
_SAMPLE = 'It\'s 1234567:\n\n\t{"user_id": [getHTTPResponse()]}    größer, привет, 你好世界, こんにちは 🙂'


class Vocabulary:
    """Counts the tokens of plain text with one tokenizer."""

    def __init__(self, name: str, load: Callable[[], Counter], file: Callable[[], Path] | None = None) -> None:
        self.name = name
        self._load = cache(load)
        self._file = file

    def count(self, text: str) -> int:
        return self._counts(text) if text else 0

    @cached_property
    def _counts(self) -> CountCache:
        return CountCache(lambda text: self._load()(text), self._file() if self._file else None)


@cache
def claude_vocabulary(generation: str) -> Vocabulary:
    """ctok is pure Python and a hundred times slower than the others, so its counts are kept on disk."""

    def load() -> Counter:
        import ctok  # type: ignore[import-untyped]

        # ctok counts a whole message: its frame, into which a closing run of newlines merges.
        frame = ctok.token_count("a", generation) - 1
        gc.collect()  # its vocabulary is so many objects that a later turn would pause for their first collection

        def after_a_word(stretch: str) -> int:
            return int(ctok.token_count("a" + stretch, generation) - frame - 1)

        kept = lru_cache(KEPT_STRETCHES)(after_a_word)

        def count_piece(piece: str) -> int:
            first, *rest = _WORD_END.split(piece)
            tokens: int = ctok.token_count(first, generation) - frame + piece.endswith("\n")
            return tokens + sum(kept(s) if len(s) <= MAX_KEPT_STRETCH_CHARS else after_a_word(s) for s in rest)

        def count(text: str) -> int:
            return sum(max(1, count_piece(text[at : at + CTOK_CHARS])) for at in range(0, len(text), CTOK_CHARS))

        return count

    def file() -> Path:
        from importlib.metadata import version

        return paths.cache_dir() / f"counts-claude-{generation}-ctok-{version('ctok')}"

    return Vocabulary(f"Claude {generation}", load, file)


@cache
def bundled_vocabulary(name: str) -> Vocabulary:
    def load() -> Counter:
        import splintr

        tokenizer = splintr.Tokenizer.from_pretrained(name)
        return lambda text: len(tokenizer.encode_ordinary(text))

    return Vocabulary(name, load)


def bundled_vocabulary_like(tokenize: Callable[[str], list[int]]) -> Vocabulary | None:
    """The bundled vocabulary that gives a sample text the same tokens as `tokenize` does, if there is one."""
    import splintr

    wanted = tokenize(_SAMPLE)
    same = (name for name in _COMMONEST if splintr.Tokenizer.from_pretrained(name).encode_ordinary(_SAMPLE) == wanted)
    return next(map(bundled_vocabulary, same), None)


@cache
def file_vocabulary(path: Path) -> Vocabulary:
    """The vocabulary of a Hugging Face `tokenizer.json`."""
    import splintr

    source = read_text(path / "tokenizer.json" if path.is_dir() else path)
    try:
        tokenizer = splintr.from_json_bytes(source.encode())
    except ValueError as error:
        raise TooltareError(f"{path} is not a tokenizer.json ({error}). Take it from the model's folder.") from error
    return Vocabulary(path.name, lambda: lambda text: len(tokenizer.encode_raw(text)))
