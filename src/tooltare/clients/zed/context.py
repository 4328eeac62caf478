"""The instruction files that Zed always loads."""

from collections.abc import Iterable

from tooltare.clients.context import Instructions, PromptSources


class Zed(PromptSources):
    signs = (".zed", ".rules")

    def instructions(self) -> Iterable[Instructions]:
        root = self.setup.folder
        names = (
            ".rules",
            ".cursorrules",
            ".windsurfrules",
            ".github/copilot-instructions.md",
            "AGENTS.md",
            "CLAUDE.md",
        )
        return self.files(root / name for name in names)[:1]


CONTEXT = Zed
