import ast
import json
import subprocess
import sys

import pytest

from tests.gateway.sandbox.desk import CATALOG, READ, tool
from tooltare.errors import TooltareError
from tooltare.gateway.sandbox.stubs import write_stubs
from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Listing


def test_a_type_checker_accepts_right_calls_and_finds_wrong_ones(project):
    write_stubs(CATALOG, project)
    (project / "script.py").write_text(
        "from servers import ToolError, crm\n"
        "from servers.test_lab import echo\n"
        "async def main() -> None:\n"
        "    await crm.query(soql='x'), await echo(from_='a'), ToolError().tool\n"
        "    await crm.query(soql=1)\n"
    )
    report = subprocess.run([sys.executable, "-m", "mypy", "script.py"], capture_output=True, text=True).stdout
    assert [line.split(":")[:2] for line in report.splitlines() if ": error:" in line] == [["script.py", "5"]]


def test_a_description_stays_a_docstring_whatever_it_holds(project):
    description = 'Ends """ early\\\nimport os\0 "'
    catalog = Catalog.of([Listing("odd", (tool("list", READ) | {"description": description},))])
    write_stubs(catalog, project)
    function = ast.parse((project / "servers" / "odd.pyi").read_bytes()).body[-1]
    assert ast.get_docstring(function).strip() == '[read] Ends """ early\\\nimport os\\x00 "'


def test_only_files_from_an_earlier_run_are_replaced_or_removed(project):
    write_stubs(CATALOG, project)
    (project / "servers" / "mine.pyi").write_text("x: int")
    write_stubs(Catalog(CATALOG.servers["crm"]), project)
    assert sorted(path.stem for path in (project / "servers").iterdir()) == ["__init__", "crm", "mine"]
    with pytest.raises(TooltareError, match=r"mine\.pyi was not written by tooltare"):
        write_stubs(Catalog.of([Listing("mine", (tool("a", READ),))]), project)
    assert (project / "servers" / "mine.pyi").read_text() == "x: int"


def test_a_folder_that_cannot_be_made_is_a_clear_error(project):
    (project / "file").touch()
    with pytest.raises(TooltareError, match="Choose another folder"):
        write_stubs(CATALOG, project / "file")


def test_every_real_tool_gets_a_stub(project, shared):
    saved = (shared / "data" / "catalogs").glob("*.json")
    catalog = Catalog.of(Listing(path.stem, tuple(json.loads(path.read_bytes())["tools"])) for path in saved)
    trees = [ast.parse(path.read_bytes()) for path in write_stubs(catalog, project)]
    assert sum(isinstance(node, ast.AsyncFunctionDef) for tree in trees for node in tree.body) == len(catalog.tools)
