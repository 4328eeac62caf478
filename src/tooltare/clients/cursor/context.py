"""The instruction files that Cursor always loads."""

from collections.abc import Iterable

from tooltare.clients.context import Instructions, PromptSources, field, front_matter


class Cursor(PromptSources):
    signs = (".cursor", ".cursorrules")

    def instructions(self) -> Iterable[Instructions]:
        root = self.setup.folder
        rules = self.files(sorted(root.glob(".cursor/rules/**/*.mdc")))
        always = [rule for rule in rules if field(front_matter(rule.text), "alwaysApply") == "true"]
        return [*self.files([root / ".cursorrules", root / "AGENTS.md"]), *always]


CONTEXT = Cursor
