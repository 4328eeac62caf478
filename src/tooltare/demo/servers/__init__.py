"""Four small MCP servers with made-up data in SQLite: `python -m tooltare.demo.servers NAME FOLDER`."""
