"""What a check reports, and the two kinds of edit that fix a finding: to a setting, and to an instruction file."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from tooltare.clients.context import Instructions, SettingEdit
from tooltare.documents import REMOVE, Keys, parse_document
from tooltare.edits.change import Change, text_of
from tooltare.edits.editing import edited
from tooltare.edits.steps import RemovedName
from tooltare.errors import TooltareError
from tooltare.jsondata import value_at
from tooltare.markdown import Block, without
from tooltare.report.view import with_tilde
from tooltare.text import first_few

# The tokens that a fix takes from each part of a request, by the part's category and name.
type PartSavings = Mapping[tuple[str, str], int]


@dataclass(frozen=True)
class Fix:
    """The edit that deals with a finding. `changes` reads the files when it is called, and writes nothing."""

    changes: Callable[[], list[Change]]
    mechanical: bool  # it needs no judgement, loses no text and touches no shared file, so `--yes` may accept it
    preview: tuple[str, ...] = ()  # the lines that show a fix which loses nothing, but which the user must see first
    removes: tuple[RemovedName, ...] = ()
    needed_by: tuple[str, ...] = ()  # the unused skills and agents that name what it removes, and must go too
    rewrites: Path | None = None  # the document on whose present text it was planned
    measurable: bool = True  # it shows in the first request

    @property
    def safe(self) -> bool:
        """Whether the checklist ticks it."""
        return self.mechanical or bool(self.preview)


@dataclass(frozen=True)
class Finding:
    """One case of waste."""

    subject: str
    tokens: int  # in each request, unless `per` says otherwise; with a fix, what that fix alone is predicted to save
    evidence: str
    advice: str
    fix: Fix | None = None
    per: str = "request"
    estimated: bool = False  # even where the model's own tokenizer is at hand
    optional: bool = False  # nothing shows that it is waste, so only the checklist lists it
    caution: str = ""  # a sentence on what the fix may break
    parts: PartSavings = field(default_factory=dict, compare=False)  # those of `tokens` that another fix could save too
    check: str = ""  # this and the rest are filled in from the table of checks
    clients: tuple[str, ...] = ()

    @property
    def mechanical(self) -> bool:
        return bool(self.fix and self.fix.mechanical)

    @property
    def safe(self) -> bool:
        return bool(self.fix and self.fix.safe)

    @property
    def full_evidence(self) -> str:
        return ". ".join(filter(None, (self.evidence.rstrip("."), self.caution))) if self.caution else self.evidence

    def to_json(self) -> dict[str, object]:
        return {
            "check": self.check,
            "subject": self.subject,
            "tokens": self.tokens,
            "evidence": self.full_evidence,
            "fix": self.advice,
            "per": self.per,
            "basis": "estimated" if self.estimated else "counted",
            "clients": self.clients,
            "fixable": self.fix is not None,
            "mechanical": self.mechanical,
            "safe": self.safe,
        }


def total_saving(findings: Iterable[Finding]) -> int:
    """What one client's fixes save together. A part of the request that several of them cut counts once."""
    alone: list[int] = []
    claims: dict[tuple[str, str], list[int]] = defaultdict(list)
    for finding in findings:
        alone.append(finding.tokens)
        for part, tokens in finding.parts.items():
            claims[part].append(tokens)
    twice = sum(sum(tokens) - max(tokens) for tokens in claims.values())
    # Parts are counted one by one, so they can add up to a little more than their whole.
    return max([sum(alone) - twice, *alone]) if twice else sum(alone)


def count_fixes(count: int) -> str:
    return f"{count:,} fix{'' if count == 1 else 'es'}"


def display_path(path: Path) -> str:
    here = Path.cwd().resolve()
    return (
        path.relative_to(here).as_posix()
        if path.is_relative_to(here) and here != Path.home()
        else with_tilde(str(path))
    )


def rewrite(file: Instructions, new_text: str, new_files: Mapping[Path, str] | None = None) -> list[Change]:
    """Replace a document's text, if it is still what the check read. Text that moves is written first."""

    def edit(path: Path, expected: str, wanted: str) -> Change:
        change = Change.of(path, lambda _: wanted)
        if text_of(change.before, path) != expected:
            raise TooltareError(f"{display_path(path)} changed meanwhile. Run the command again.")
        return replace(change, text_from=file.path)

    return [*(edit(path, "", text) for path, text in (new_files or {}).items()), edit(file.path, file.text, new_text)]


def removal_of(file: Instructions, removed: Sequence[Block], *, mechanical: bool = False) -> Fix:
    return Fix(partial(rewrite, file, without(file.text, removed)), mechanical, rewrites=file.path)


def describe_edit(setting: SettingEdit) -> str:
    key, place = ".".join(setting.keys), display_path(setting.file)
    if setting.action == "unset":
        return f"Remove {key} from {place}."
    if isinstance(setting.value, list):
        items = first_few([_json(item) for item in setting.value], 3)
        return (
            f"Add {items} to {key} in {place}." if setting.action == "add" else f"Take {items} out of {key} in {place}."
        )
    settings = [f"{'.'.join(keys)} = {_json(value)}" for keys, value in _leaves(setting).items()]
    return f"Set {first_few(settings, 2)} in {place}."


def edit_setting(setting: SettingEdit) -> list[Change]:
    def edit(text: str) -> str:
        document = parse_document(text, setting.file)
        values = _leaves(setting)
        for keys in values:
            # Replacing a plain value with a table would drop a rule, such as OpenCode's `"permission": "ask"`.
            if not all(isinstance(value_at(document, *keys[:n]), dict | None) for n in range(1, len(keys))):
                raise _by_hand(setting)
        if isinstance(setting.value, list):
            present = value_at(document, *setting.keys) or []
            if not isinstance(present, list):
                raise _by_hand(setting)
            added = [item for item in setting.value if setting.action == "add" and item not in present]
            values = {setting.keys: [i for i in present if setting.action == "add" or i not in setting.value] + added}
        return edited(text, setting.file, values)

    return [Change.of(setting.file, edit)]


def _leaves(setting: SettingEdit) -> dict[Keys, object]:
    """A table is set key by key, so that the other keys in it stay."""

    def walk(keys: Keys, value: object) -> dict[Keys, object]:
        if not isinstance(value, dict):
            return {keys: value}
        return {path: leaf for key, item in value.items() for path, leaf in walk((*keys, key), item).items()}

    return walk(setting.keys, REMOVE if setting.action == "unset" else setting.value)


def _by_hand(setting: SettingEdit) -> TooltareError:
    return TooltareError(
        f"{display_path(setting.file)} writes `{'.'.join(setting.keys)}` in another form. Edit it by hand."
    )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
