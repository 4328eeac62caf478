"""What a model's name says: its family, its tokenizer and its context window."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tooltare.models.prices import bare_name, listing_at
from tooltare.models.vocabulary import Vocabulary, bundled_vocabulary, claude_vocabulary, file_vocabulary

if TYPE_CHECKING:
    from tooltare.models.local_server import LocalServer

type Basis = Literal["reported", "counted", "estimated"]
type Family = Literal["claude", "openai", "gemini", "other"]

DEFAULT_MODEL = "claude-sonnet-4-6"
NEW_CLAUDE_VOCABULARY = (4, 7)
# A bare alias such as `opus` most likely means the newest model.
NEWEST_CLAUDE = (5, 0)
_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku)(?:$|\[|-\d)")
_OPENAI = re.compile(r"(?:^|[/.:_-])(?:gpt-?(?:\d|oss)|chatgpt|o[134](?:$|-)|codex-mini|computer-use)")
_VERSION = re.compile(r"(?<![\d.])(\d)(?:[.-](\d{1,2}))?(?!\d)")
SMALL_PARAMETERS = 15e9
# Such as `4b`, `1.7B` or `8x7b`, but not the active share in `A3B`.
_SIZE = re.compile(r"(?<![a-z\d.])(?:(\d{1,3})x|e)?(\d{1,4}(?:\.\d)?)b(?![a-z\d])", re.I)
# The first match wins, so a distilled model's base comes before its teacher.
OPEN_VOCABULARIES = (
    (r"qwen|qwq", "qwen3"),
    (r"code-?llama", "codellama"),
    (r"llama-?2|tinyllama|vicuna", "llama2"),
    (r"llama-?3|distill-llama|smollm3", "llama3"),
    (r"gemma-?2(?![\d.]*b)", "gemma2"),
    (r"gemma-?3(?![\d.]*b)", "gemma3"),
    (r"gemma-?4(?![\d.]*b)", "gemma4"),
    (r"deepseek", "deepseek_v3"),
    (r"glm", "glm4"),
    (r"kimi-?k3", "kimi_k3"),
    (r"kimi", "kimi_k2"),
    (r"phi-?4", "phi4"),
    (r"olmo", "olmo2"),
    # Mistral's models before Nemo have SentencePiece vocabularies, and those since have Tekken.
    (r"mistral[-:]7b.*v0\.[12]|mixtral(?!.*8x22b)", "mistral_v1"),
    (r"mistral[-:]7b|(?:^|/)mistral(?::latest|:instruct|:v0|$)|mixtral|codestral(?:[-:]22b|:latest)", "mistral_v2"),
    (r"mistral-(?:large|small)-(?:instruct-)?24(?:0[279]|11)", "mistral_v2"),
    (r"stral\b", "mistral_v3"),
)
STAND_IN = "o200k_base"
# The price list has no window for these. The figure is the one that Gemini CLI works to.
_GEMINI_PRO = re.compile(r"gemini-(?:2\.5|3|3\.1)-pro(?:$|-preview)")
PROVIDERS: dict[Family, str] = {"claude": "anthropic", "openai": "openai", "gemini": "google"}


@dataclass(frozen=True)
class Model:
    """A model, as far as its name identifies it. `model_named` makes one."""

    name: str
    family: Family
    version: tuple[int, int]  # (0, 0) where the name gives none
    vocabulary: Vocabulary
    own_vocabulary: bool = True  # False when another model's stands in
    server: "LocalServer | None" = None  # the server that runs it, where that has been asked

    def count(self, text: str) -> int:
        """The tokens of plain text, with no message frame."""
        return self.vocabulary.count(text)

    @property
    def basis(self) -> Basis:
        """What a count of plain text is."""
        return "counted" if self.own_vocabulary else "estimated"

    @property
    def is_open(self) -> bool:
        """Whether anyone can serve it."""
        return self.family == "other" or "oss" in self.name.lower()

    @property
    def is_small(self) -> bool:
        """Whether its server, or else its name, says that it has few parameters. A mixture of experts counts whole."""
        named = (int(experts or 1) * float(billions) * 1e9 for experts, billions in _SIZE.findall(self.name))
        parameters = (self.server.parameters if self.server else 0) or max(named, default=0)
        return self.is_open and 0 < parameters <= SMALL_PARAMETERS

    @property
    def ceiling(self) -> int | None:
        """The context window. An open model's is whatever its server was started with, so only the server knows it."""
        if self.server:
            return self.server.window
        return None if self.is_open else _window(PROVIDERS[self.family], self.name.lower())

    def choose_ceiling(
        self,
        *,
        given: int | None = None,
        client: int | None = None,
        requested: int | None = None,
        refused: int | None = None,
    ) -> int | None:
        """The context window that a request must fit in, from all that is known about it.

        The one `given` by the user comes first. Next is the lower of the limit in the `client`'s config and the
        server's, which a request can replace (`requested`, as Ollama's `num_ctx`). What the model's name implies comes
        last. The window that the server named when it `refused` a request lowers any stated one.
        """
        served = requested or (self.server.window if self.server else None)
        stated = (given, refused) if given else (client, served, refused)
        return min(filter(None, stated), default=None) or self.ceiling


def model_named(name: str = DEFAULT_MODEL, tokenizer: Path | None = None) -> Model:
    """The model behind a name as any provider or router spells it. `tokenizer` is a local `tokenizer.json`."""
    model = _known(name)
    if not tokenizer:
        return model
    return replace(
        model, vocabulary=file_vocabulary(tokenizer), own_vocabulary=model.is_open or model.family == "gemini"
    )


def _known(name: str) -> Model:
    word = name.lower()
    for pattern, vocabulary in OPEN_VOCABULARIES:
        if re.search(pattern, word):
            return Model(name, "other", (0, 0), bundled_vocabulary(vocabulary))
    if found := _CLAUDE.search(word):
        named = _version(word[found.start() :])
        version = named or NEWEST_CLAUDE
        generation = "4.7" if version >= NEW_CLAUDE_VOCABULARY else "3.0"
        return Model(name, "claude", version, claude_vocabulary(generation), own_vocabulary=(named or (0, 0)) >= (3, 0))
    if found := _OPENAI.search(word):
        old = re.search(r"gpt-?(?:3\.?5|4)(?:$|-)", word)
        version = _version(word[found.start() :]) or (0, 0)
        return Model(name, "openai", version, bundled_vocabulary("cl100k_base" if old else "o200k_base"))
    if "gemini" in word:
        # Google's SDK counts Gemini 2 and later with Gemma's vocabularies.
        version = _version(word[word.index("gemini") :]) or (0, 0)
        vocabulary = "gemma3" if (0, 0) < version < (3, 1) else "gemma4"
        return Model(name, "gemini", version, bundled_vocabulary(vocabulary), own_vocabulary=version >= (2, 0))
    return Model(name, "other", (0, 0), bundled_vocabulary(STAND_IN), own_vocabulary=False)


def _version(word: str) -> tuple[int, int] | None:
    found = _VERSION.search(word)
    return (int(found[1]), int(found[2] or 0)) if found else None


@cache
def _window(provider: str, name: str) -> int | None:
    if name.endswith("[1m]"):
        return 1_000_000
    if _GEMINI_PRO.search(name):
        return 1_048_576
    listing = listing_at(provider, bare_name(name))
    return listing.context_window if listing else None
