"""The instruction files that VS Code always loads."""

from collections.abc import Iterable

from tooltare.clients.context import Instructions, PromptSources, field, front_matter


class VSCode(PromptSources):
    signs = (".github/copilot-instructions.md", ".github/instructions", ".vscode/mcp.json")

    def instructions(self) -> Iterable[Instructions]:
        root = self.setup.folder
        rules = self.files(sorted(root.glob(".github/instructions/**/*.instructions.md")))
        always = [rule for rule in rules if field(front_matter(rule.text), "applyTo") == "**"]
        return [*self.files([root / ".github/copilot-instructions.md", root / "AGENTS.md"]), *always]


CONTEXT = VSCode
