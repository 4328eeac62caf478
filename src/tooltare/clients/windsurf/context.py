"""The instruction files that Windsurf always loads."""

from collections.abc import Iterable

from tooltare.clients.context import Instructions, PromptSources, field, front_matter


class Windsurf(PromptSources):
    signs = (".windsurf", ".windsurfrules", ".devin")

    def instructions(self) -> Iterable[Instructions]:
        root = self.setup.folder
        rules = self.files(path for name in (".windsurf", ".devin") for path in sorted(root.glob(f"{name}/rules/*.md")))
        always = [rule for rule in rules if field(front_matter(rule.text), "trigger") == "always_on"]
        return [*self.files([root / ".windsurfrules", root / "AGENTS.md"]), *always]


CONTEXT = Windsurf
