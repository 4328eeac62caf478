"""Playwright's, Excel's and DuckDB's real servers answer the same through the gateway as directly."""

import json
import os
import re
import shutil
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.gateway.client import write_config

FOLDERS = os.environ.get("TOOLTARE_TEST_SERVERS", "")
BOOK = {"path": "book.xlsx", "sheet": "Data"}
PAGE = "data:text/html,<title>Shop</title><button>Buy</button><script>console.error('no stock')</script>"
SERVERS = {
    "playwright-mcp": (
        ["--headless", "--isolated", "--no-sandbox", f"--executable-path={shutil.which('chromium')}"],
        [
            ("browser_navigate", {"url": PAGE}),
            ("browser_console_messages", {}),
            ("browser_network_requests", {}),
            ("browser_snapshot", {}),
            ("browser_evaluate", {"function": "() => document.title"}),
            ("browser_take_screenshot", {}),
            ("browser_resize", {"width": "800", "height": 600}),
        ],
    ),
    "excel-mcp-server": (
        ["stdio", "--allow-dir", "."],
        [
            ("create_workbook", {"path": "book.xlsx", "sheets": '["Data"]', "overwrite": "true"}),
            ("write_range", BOOK | {"at": "A1", "rows": '[["n", "price"], [2, 3.10], [1, null]]'}),
            ("read_range", BOOK | {"range": None, "max_cells": "10"}),
            ("insert_rows_or_columns", BOOK | {"axis": "rows", "start": "1"}),
            ("format_range", BOOK | {"range": "A2", "style": {"bold": "true", "font_size": "12", "italic": None}}),
            ("find_cells", {"path": "book.xlsx", "query": "price", "sheet": None, "exact": 1}),
            ("read_range", BOOK | {"sheet": "Missing"}),
        ],
    ),
    "mcp-server-motherduck": (
        ["--read-write"],
        [
            ("execute_query", {"sql": "CREATE TABLE t AS SELECT 3.10 AS price, 9007199254740993 AS id, 'é' AS name"}),
            ("execute_query", {"sql": "SELECT * FROM t"}),
            ("list_tables", {"database": None}),
            ("list_columns", {"table": "t", "schema": None}),
            ("execute_query", {"sql": "SELEKT"}),
        ],
    ),
}
ROUTES = {
    "call tool": lambda tool, args: ("call_tool_destructive", {"name": f"s.{tool}", "args": args}),
    "direct mode": lambda tool, args: (f"s__{tool}", args),
    "script": lambda tool, args: ("call_tool_destructive", {"code": f"await s.{tool}(**{args!r})\nprint('ran')"}),
}


async def answers(command, args, calls, folder):
    """Each call's result, without the times and the folder that differ from run to run."""
    folder.mkdir()
    env = os.environ | {"PATH": f"{FOLDERS}{os.pathsep}{os.defpath}"}
    async with Client(StdioServerParameters(command=command, args=args, env=env, cwd=folder), mode="legacy") as client:
        results = [(await client.call_tool(*call)).model_dump(mode="json", exclude={"meta"}) for call in calls]
    text = json.dumps(results).replace(str(folder), "")
    return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:.-]+Z?", "TIME", text))


@pytest.mark.parametrize("name", SERVERS)
async def test_a_real_server_gives_the_same_answers_by_every_route(project, name):
    if not (program := shutil.which(name, path=FOLDERS)) or ("playwright" in name and not shutil.which("chromium")):
        pytest.skip(f"needs {name} in TOOLTARE_TEST_SERVERS, and Playwright needs chromium")
    args, calls = SERVERS[name]
    direct = await answers(program, args, calls, project / "alone")
    assert [result["is_error"] for result in direct] == [False] * (len(calls) - 1) + [True], direct
    config = write_config({"s": {"command": program, "args": args}}, results={"max_chars": 0})
    for route, wrap in ROUTES.items():
        words = ["-m", "tooltare", "serve", "--config", str(config), *(["--mode=direct"] * (route == "direct mode"))]
        through = await answers(sys.executable, words, [wrap(*call) for call in calls], project / route)
        if route == "script":
            assert [result["is_error"] for result in through] == [result["is_error"] for result in direct]
        else:
            assert through == direct
