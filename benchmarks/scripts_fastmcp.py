"""FastMCP's code mode, with its default limits, in front of the servers of an `mcpServers` file.

Run it with a Python that has `fastmcp[code-mode]`. One mounted proxy for each server is its fastest set-up.
"""

import json
import sys
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server import create_proxy

gateway = FastMCP("peer", transforms=[CodeMode()])
for name, entry in json.loads(Path(sys.argv[1]).read_bytes())["mcpServers"].items():
    gateway.mount(create_proxy({"mcpServers": {name: entry}}), namespace=name)
gateway.run(show_banner=False)
