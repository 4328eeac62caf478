"""The peers, each at a fixed version in an environment of its own."""

import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.kit.processes import completed

REQUIREMENTS = {
    "fastmcp": "fastmcp[code-mode]==4.2.12",
    "headroom": "headroom-ai[proxy]==0.42.0",
    "mcp-compressor": "mcp-compressor==0.38.2",
    "mcp-proxy": "mcp-proxy==0.13.0",
}


@dataclass(frozen=True)
class Peers:
    folder: Path

    def program(self, peer: str, name: str) -> str:
        return str(self.folder / peer / ("Scripts" if sys.platform == "win32" else "bin") / name)

    def install(self) -> None:
        """Only what is missing."""
        for peer, requirement in REQUIREMENTS.items():
            mark = self.folder / peer / "installed.txt"
            if not mark.exists() or mark.read_text(encoding="utf-8") != requirement:
                print(f"Installing {requirement} into {mark.parent}", file=sys.stderr)
                completed([sys.executable, "-m", "venv", "--clear", str(mark.parent)])
                completed([self.program(peer, "python"), "-m", "pip", "install", requirement])
                mark.write_text(requirement, encoding="utf-8")
