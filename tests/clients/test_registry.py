import subprocess
import sys

from tooltare.clients.registry import NAMES, NAMES_BY_MCP_NAME, TERMINAL_NAMES, all_clients, terminal_clients


def test_each_name_loads_the_client_of_that_name():
    assert tuple(client.name for client in all_clients()) == NAMES
    assert tuple(client.name for client in terminal_clients()) == TERMINAL_NAMES
    assert set(NAMES_BY_MCP_NAME.values()) <= set(NAMES)


def test_asking_for_one_client_imports_no_other():
    code = "import sys, tooltare.clients.registry as r; r.client_named('codex'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    loaded = {name.removeprefix("tooltare.clients.") for name in modules if name.startswith("tooltare.clients.")}
    assert loaded & {"claude_code", "codex", "codex.launch", "codex.prompt", "cursor", "gemini"} == {"codex"}
