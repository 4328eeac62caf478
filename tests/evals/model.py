"""A model that is scripted by prompt. `python -m tests.evals.model PORT SCRIPT.json COMMAND...` serves a command.

The script gives each prompt its steps. The model keeps no state: it counts the results in a request to find its place.
A step is `[tool, arguments]`, the text of an answer, an HTTP status with its message, or `{"sleep": seconds}`.
A tool `server.tool` is spelled as the agent expects it, and sent through the gateway if that is all it has.
"""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

from benchmarks.programs.scripted_model import ModelHandler
from tooltare.clients.markers import markers_for
from tooltare.models.request import read_prompt

INPUT_TOKENS = 100
SPELLINGS = {"claude": "mcp__{}__{}", "opencode": "{}_{}", "gemini": "mcp_{}_{}", "codex": "mcp__{}.{}"}


def next_step(script, prompt):
    said = "".join(prompt.said_by("user")) if prompt.tools else ""
    steps = next((steps for words, steps in script.items() if words in said), [])
    return [*steps[len(prompt.results) :], "done"][0]


def spelled(prompt, tool, arguments):
    client, names = markers_for(prompt).client, [definition.name for definition in prompt.tools]
    if "." in tool and not tool.startswith("tooltare.") and "retrieve_tools" in repr(prompt.tools):
        tool, arguments = "tooltare.call_tool_destructive", {"name": tool, "args": arguments}
    server, _, name = tool.partition(".")
    if name and client == "codex" and "exec" in names:
        return "exec", f"text(await tools.mcp__{server}__{name}({json.dumps(arguments)}))"
    if not name or (server == "tooltare" and client not in SPELLINGS):
        return name or tool, arguments
    return SPELLINGS.get(client, "{}__{}").format(server, name), arguments


class Handler(ModelHandler):
    def respond(self, body, size):
        if not self.path.partition("?")[0].endswith(("/messages", "/completions", "/responses", "enerateContent")):
            return self.send_error(404)
        self.server.requests.append(body)
        prompt = read_prompt(body, self.path)
        step = next_step(self.server.script, prompt)
        if isinstance(step, dict):
            return time.sleep(step["sleep"])
        if isinstance(step[0], int):
            return self.send(step[0], "application/json", json.dumps({"error": {"message": step[1]}}))
        call, text = (None, step) if isinstance(step, str) else (spelled(prompt, *step), "")
        usage = {"input": INPUT_TOKENS, "cached": 0, "output": 5}
        return self.reply(body, f"call_{len(prompt.results)}", call, text, usage)


@contextmanager
def serving(script, port=0):
    """Gives the server, with its `url`, its `script` and the `requests` that it has had."""
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.script, server.requests, server.url = script, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    with serving(json.loads(Path(sys.argv[2]).read_bytes()), int(sys.argv[1])):
        sys.exit(subprocess.run(sys.argv[3:]).returncode)
