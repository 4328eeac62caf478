"""What a check reports, and the edit that would deal with it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tooltare.edits.change import Change
from tooltare.report.breakdown import homeless


@dataclass(frozen=True)
class Fix:
    changes: Callable[[], list[Change]]
    mechanical: bool  # it needs no judgement, loses no text and touches no shared file, so `--yes` may accept it


@dataclass(frozen=True)
class Finding:
    subject: str
    tokens: int  # in each request, unless `per` says otherwise; with a remedy, the saving that is predicted
    evidence: str
    fix: str
    remedy: Fix | None = None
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
