"""What a check reports, and the two kinds of edit that fix a finding: to a setting, and to an instruction file."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tooltare.clients.context import Instructions, SettingEdit
from tooltare.documents import REMOVE, Keys, parse_document
from tooltare.edits.change import Change
from tooltare.edits.editing import edited
from tooltare.errors import TooltareError
from tooltare.jsondata import value_at
from tooltare.markdown import Block, without
from tooltare.report.view import homeless


@dataclass(frozen=True)
class Fix:
    """The edit that deals with a finding. `changes` reads the files when it is called, and writes nothing."""

    changes: Callable[[], list[Change]]
    mechanical: bool  # it needs no judgement, loses no text and touches no shared file, so `--yes` may accept it


@dataclass(frozen=True)
class Finding:
    """One case of waste."""

    subject: str
    tokens: int  # in each request, unless `per` says otherwise; with a fix, the saving that is predicted
    evidence: str
    advice: str
    fix: Fix | None = None
    per: str = "request"
    estimated: bool = False  # even where the model's own tokenizer is at hand
    check: str = ""  # this and the rest are filled in from the table of checks
    clients: tuple[str, ...] = ()

    @property
    def mechanical(self) -> bool:
        return bool(self.fix and self.fix.mechanical)

    def to_json(self) -> dict[str, object]:
        return {
            "check": self.check,
            "subject": self.subject,
            "tokens": self.tokens,
            "evidence": self.evidence,
            "fix": self.advice,
            "per": self.per,
            "basis": "estimated" if self.estimated else "counted",
            "clients": self.clients,
            "fixable": self.fix is not None,
            "mechanical": self.mechanical,
        }


def display_path(path: Path) -> str:
    here = Path.cwd().resolve()
    return (
        path.relative_to(here).as_posix() if path.is_relative_to(here) and here != Path.home() else homeless(str(path))
    )


def first_few(names: list[str], limit: int = 6) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def remove_blocks(file: Instructions, removed: Sequence[Block]) -> list[Change]:
    def edit(text: str) -> str:
        if text != file.text:
            raise TooltareError(f"{display_path(file.path)} changed meanwhile. Run the command again.")
        return without(text, removed)

    return [Change.of(file.path, edit)]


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
