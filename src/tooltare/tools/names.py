"""How servers and tools are spelled for the model."""

import hashlib
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

RESERVED_SERVER = "tooltare"
# The tools that `fit` adds to a request, and answers itself.
FIND_TOOLS, READ_CLEARED = "find_tools", "read_cleared"
SEPARATORS = (".", ":", "__")  # between a server's name and a tool's
_SEPARATOR = re.compile("|".join(map(re.escape, SEPARATORS)))


def splits(name: str) -> list[tuple[str, str]]:
    """Every way to split `server.tool` in two, shortest server first. Either name may itself hold a separator."""
    return [(name[: cut.start()], name[cut.end() :]) for cut in _SEPARATOR.finditer(name)]


def identifier(name: str) -> str:
    """`name` with everything that Python forbids in an identifier turned into `_`."""
    if not (name.isascii() and name.isidentifier()):
        name = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
        name = name if name.isidentifier() else f"_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name


def suffix(name: str) -> str:
    return "_" + hashlib.sha256(name.encode()).hexdigest()[:6]


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct identifier for each name, whatever their order. In a clash, one that needed no change is kept."""
    plain = {name: identifier(name) for name in names}
    uses = Counter(plain.values())
    return {name: word if uses[word] == 1 or word == name else word + suffix(name) for name, word in plain.items()}


def meant_parameter(word: str, unused: Sequence[str], missing: Sequence[str] = ()) -> str | None:
    """The parameter that an unknown keyword stands for. `missing` are the required ones among the `unused`."""
    import difflib

    by_letters = {re.sub(r"[\W_]", "", name).lower(): name for name in (*unused, *missing)}
    letters = re.sub(r"[\W_]", "", word[:100]).lower()
    close = difflib.get_close_matches(letters, by_letters, n=1, cutoff=0.7)
    if not close and len(letters) > 2:
        close = [other for other in by_letters if letters in other or (len(other) > 2 and other in letters)]
    if close:
        return by_letters[close[0]]
    nearest = difflib.get_close_matches(word[:100], missing, n=1, cutoff=0 if len(missing) == 1 else 0.4)
    return nearest[0] if nearest else None
