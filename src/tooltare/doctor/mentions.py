"""Finding where instructions, skills, agents, plugins and hooks name a server, a tool, a skill or an agent.

Whatever such text names is in use, even if no session has called it yet. A name like `db-migration` counts wherever it
stands. A name like `time` is also an ordinary word, so it needs a sign that it is meant as a name: backticks, a leading
slash, or a word such as "server" beside it. In an instruction file, which is short and is the user's own, any use of
the name of something that the user added counts.

That rule errs towards keeping things, so it is too loose to warn a user with. A *clear* reference is one that can't be
an ordinary word: `db-migration`, `/time`, `mcp__time__now` or "the time server".
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from tooltare.clients.context import Instructions, PromptSources
from tooltare.markdown import documents_named, front_matter, split_front_matter, unix_lines

type NameKind = Literal["server", "tool", "builtin", "skill", "agent", "plugin"]

MAX_OTHER_PROJECTS = 100
_KIND_WORDS: dict[NameKind, str] = {
    "server": "mcp|server|tool",
    "tool": "mcp|tool",
    "builtin": "tool",
    "skill": "skill|command",
    "agent": "agent",
    "plugin": "plugin",
}
_DISTINCTIVE = re.compile(r"\w[-_:.]\w|[a-z][A-Z]|\d")
_ADDRESS = re.compile(r"https?://[!-~]+")
# Thai, Chinese, Japanese and Korean put no space beside a name, and a Latin word among them is no ordinary word.
_UNSPACED = r"[\u0e00-\u0e7f\u3000-\ud7af]"
_LETTER = rf"(?!{_UNSPACED})[^\W_]"
_PACKAGING = re.compile(r"^(?:(?:mcp|server)[-_])+|(?:[-_](?:mcp|server))+$", re.IGNORECASE)
_NEAR_CHARS = 80  # holds the two words on each side of a name


@dataclass(frozen=True)
class Text:
    """A file, or a part of one, that the model may be shown."""

    path: Path
    content: str
    any_word_counts: bool = False

    @cached_property
    def folded(self) -> str:
        return _fold(_ADDRESS.sub("", self.content))


class Mentions:
    """All the text that a client may show its model, searchable for names."""

    def __init__(self, texts: Iterable[Text]) -> None:
        self.texts = list(texts)
        self._found: dict[tuple[NameKind, str, bool], list[Path]] = {}

    @classmethod
    def of(cls, sources: PromptSources, projects: Iterable[Path]) -> "Mentions":
        """`projects` are the user's other projects, where a setting in the user's own files holds too."""
        config = sources.config
        others = [folder for folder in dict.fromkeys(projects) if folder != config.folder and os.path.isdir(folder)]  # noqa: PTH112
        elsewhere = [config.client.prompt_sources(replace(config, folder=one)) for one in others[:MAX_OTHER_PROJECTS]]
        instructions = {file.path: file for one in (sources, *elsewhere) for file in one.instructions()}
        paths = [path for one in (sources, *elsewhere) for path in one.on_demand_files(nested=one is sources)]
        paths += [
            path
            for file in instructions.values()
            for path in documents_named(file.text, file.path.parent, sources.root)
        ]
        later = sources.files(path for path in dict.fromkeys(paths) if path not in instructions)
        return cls(
            [
                *(Text(file.path, unix_lines(file.text), any_word_counts=True) for file in instructions.values()),
                *(text for file in later for text in _parts(file)),
                *(Text(hook.file, json.dumps(hook.raw, default=str)) for hook in config.hooks),
                *(Text(file, text, any_word_counts=True) for file, text in sources.prompts_in_settings()),
            ]
        )

    def files(self, kind: NameKind, name: str, *, outside: Path | None = None, bundled: bool = False) -> list[Path]:
        """The files that name something, instruction files first.

        `outside` is the thing's own file or folder. A `bundled` thing came with the client, under an everyday name.
        """
        if (key := (kind, name, bundled)) not in self._found:
            # People call the server `mcp-server-git` "the Git server".
            names = {name, _PACKAGING.sub("", name)} if kind == "server" else {name}
            self._found[key] = [text.path for text in self.texts if any(_names(text, kind, n, bundled) for n in names)]
        return [path for path in self._found[key] if not (outside and path.is_relative_to(outside))]

    def clearly_names(self, file: Path, kind: NameKind, name: str) -> bool:
        return any(_names_clearly(text, kind, name) for text in self.texts if text.path == file)

    def asking_for_subagents(self) -> list[Path]:
        return [text.path for text in self.texts if "subagent" in text.folded or "sub_agent" in text.folded]


def is_distinctive(name: str) -> bool:
    """Whether a name can't be taken for an ordinary word."""
    return bool(_DISTINCTIVE.search(name))


def _parts(file: Instructions) -> Iterator[Text]:
    """Front matter such as `skills: [pdf]` or `agent: Plan` holds names, apart from the fields that are prose."""
    fields = front_matter(file.text) if file.path.suffix == ".md" else {}
    prose = [str(fields.pop(key, "")) for key in ("description", "when_to_use", "argument-hint")]
    fields.pop("name", None)
    yield Text(file.path, "\n".join([*prose, split_front_matter(file.text)[1]]))
    if fields:
        yield Text(file.path, " ".join(f"`{word}`" for word in re.findall(r"[\w:.-]+", str(list(fields.values())))))


def _fold(text: str) -> str:
    """Clients spell a hyphen in a name as an underscore, and people capitalise freely."""
    return text.lower().replace("-", "_")


def _names(text: Text, kind: NameKind, name: str, bundled: bool) -> bool:
    # "Agent" and "Workflow" are tools, while "agent" and "workflow" are words.
    content, wanted = (text.content, name) if kind == "builtin" else (text.folded, _fold(name))
    words = [wanted] if kind in ("builtin", "tool") else wanted.split("_")
    if not wanted or not all(word in content for word in words):
        return False
    nearby = rf"(?:{_KIND_WORDS[kind]})"
    for found in re.finditer(r"(?:_|\s+)?".join(map(re.escape, words)), content):
        # Written with spaces, as in "Chrome DevTools", a name is only as good as ordinary words are.
        certain = (is_distinctive(name) and found[0] == wanted) or (text.any_word_counts and not bundled)
        before = content[max(found.start() - _NEAR_CHARS, 0) : found.start()].rpartition("\n")[2].lower()
        after = content[found.end() : found.end() + _NEAR_CHARS].partition("\n")[0].lower()
        if kind in ("server", "tool") and _in_tool_name(before, after):
            return True
        if re.search(f"{_LETTER}_?$", before) or re.match(f"_?{_LETTER}", after):
            # A part of a longer word, unless that is `@agent-name`, `name-mcp` or the like.
            if re.search(rf"\b{nearby}_$", before) or re.match(rf"_{nearby}\b", after):
                return True
        elif (
            certain
            or re.search(f"{_UNSPACED} ?$", before)
            or re.match(f" ?{_UNSPACED}", after)
            or (before.endswith(("`", "**")) and after.startswith(("`", "**")))
            or re.search(r"(?:^|[\s`(\"'])[/$@]$|\w:$", before)
            or re.search(rf"{nearby}\w*[^\w.]+(?:\w+[^\w.]+)?$", before)
            or re.match(rf"[^\w.]+(?:\w+[^\w.]+)?\w*{nearby}", after)
        ):
            return True
    return False


def _names_clearly(text: Text, kind: NameKind, name: str) -> bool:
    content, wanted = (text.content, name) if kind == "builtin" else (text.folded, _fold(name))
    if wanted not in content:
        return False
    word = re.escape(wanted)
    forms = [rf"(?<!\w){word}[`*]*[ _](?:{_KIND_WORDS[kind]})\b", rf"(?<![^\s`(])[/@]{word}(?![\w/])"]
    forms += [rf"(?<![^\W_]){word}(?![^\W_])"] * is_distinctive(name) + [rf"\bmcp__?{word}_"] * (kind == "server")
    return bool(re.search("|".join(forms), content))


def _in_tool_name(before: str, after: str) -> bool:
    """Whether the name is a part of `mcp__server__tool`, or the server of a pattern such as `server_*`."""
    spelled = bool(re.search(r"\bmcp_(?:\w*_)?$", before)) and not after[:1].isalnum()
    return spelled or (after.startswith("_*") and not before[-1:].isalnum())
