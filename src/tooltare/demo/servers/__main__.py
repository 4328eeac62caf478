import asyncio
import importlib
import sys
from pathlib import Path

name, folder = sys.argv[1:]
asyncio.run(importlib.import_module(f"tooltare.demo.servers.{name}").server.serve(Path(folder) / f"{name}.db"))
