"""What a check reports, and the edit that would deal with it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tooltare.adopt.edits.change import Change
from tooltare.adopt.edits.editing import REMOVE, edited
from tooltare.clients.context import Switch
from tooltare.clients.documents import Keys, parse_document, value_at
from tooltare.errors import TooltareError
from tooltare.report.breakdown import homeless


@dataclass(frozen=True)
class Remedy:
    changes: Callable[[], list[Change]]
    mechanical: bool  # it needs no judgement, loses no text and touches no shared file, so `--yes` may accept it


@dataclass(frozen=True)
class Finding:
    subject: str
    tokens: int  # in each request, unless `per` says otherwise; with a remedy, the saving that is predicted
    evidence: str
    fix: str
    remedy: Remedy | None = None
    per: str = "request"
    estimated: bool = False  # even where the model's own tokenizer is at hand
    check: str = ""  # this and the rest are filled in from the table of checks
    clients: tuple[str, ...] = ()

    @property
    def mechanical(self) -> bool:
        return bool(self.remedy and self.remedy.mechanical)

    def to_json(self) -> dict[str, object]:
        return {
            "check": self.check,
            "subject": self.subject,
            "tokens": self.tokens,
            "evidence": self.evidence,
            "fix": self.fix,
            "per": self.per,
            "basis": "estimated" if self.estimated else "counted",
            "clients": self.clients,
            "fixable": self.remedy is not None,
            "mechanical": self.mechanical,
        }


def shown(path: Path) -> str:
    here = Path.cwd().resolve()
    return (
        path.relative_to(here).as_posix() if path.is_relative_to(here) and here != Path.home() else homeless(str(path))
    )


def some(names: list[str], limit: int = 6) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def wording(switch: Switch) -> str:
    key, place = ".".join(switch.keys), shown(switch.file)
    if switch.action == "unset":
        return f"Remove {key} from {place}."
    if isinstance(switch.value, list):
        items = some([_json(item) for item in switch.value], 3)
        return (
            f"Add {items} to {key} in {place}." if switch.action == "add" else f"Take {items} out of {key} in {place}."
        )
    return (
        f"Set {some([f'{".".join(keys)} = {_json(value)}' for keys, value in _leaves(switch).items()], 2)} in {place}."
    )


def change_of(switch: Switch) -> Change:
    def edit(text: str) -> str:
        document = parse_document(text, switch.file)
        values = _leaves(switch)
        for keys in values:
            # Replacing a plain value with a table would drop a rule, such as OpenCode's `"permission": "ask"`.
            if not all(isinstance(value_at(document, *keys[:n]), dict | None) for n in range(1, len(keys))):
                raise _by_hand(switch)
        if isinstance(switch.value, list):
            present = value_at(document, *switch.keys) or []
            if not isinstance(present, list):
                raise _by_hand(switch)
            added = [item for item in switch.value if switch.action == "add" and item not in present]
            values = {switch.keys: [i for i in present if switch.action == "add" or i not in switch.value] + added}
        return edited(text, switch.file, values)

    return Change.of(switch.file, edit)


def _leaves(switch: Switch) -> dict[Keys, object]:
    """A table is set key by key, so that the other keys in it stay."""

    def walk(keys: Keys, value: object) -> dict[Keys, object]:
        if not isinstance(value, dict):
            return {keys: value}
        return {path: leaf for key, item in value.items() for path, leaf in walk((*keys, key), item).items()}

    return walk(switch.keys, REMOVE if switch.action == "unset" else switch.value)


def _by_hand(switch: Switch) -> TooltareError:
    return TooltareError(f"{shown(switch.file)} writes `{'.'.join(switch.keys)}` in another form. Edit it by hand.")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
