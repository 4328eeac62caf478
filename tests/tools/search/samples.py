"""A small catalogue, and a toy embedding model that knows only a few words."""

import json
import struct

from tooltare.tools.catalog import Catalog
from tooltare.tools.tool import Listing

READ = {"annotations": {"readOnlyHint": True}}


def entry(name, description="", *required, **more):
    schema = {"type": "object", "properties": {word: {"type": "string"} for word in required}, "required": [*required]}
    return {"name": name, "description": description, "inputSchema": schema} | more


def forge(name):
    tools = (
        entry("create_issue", "Create an issue in a repository. It notifies watchers.", "repo", "title"),
        entry("list_issues", "List the issues of a repository", "repo", **READ),
        entry("create_pull_request", "Propose changes for review", "repo", "branch"),
    )
    return Listing(name, tools, f"Ask {name} for little.\nPaginate.")


LISTINGS = [
    forge("github"),
    forge("gitlab"),
    Listing("crm-mcp", (entry("addPerson", "Record a contact", "name"), entry("getHTTPStatus", "Probe a site"))),
    Listing("disk", (entry("read_file", "Give the text of a file", "path", **READ), entry("read"), entry("file"))),
    Listing("law", (entry("hourei", "日本の法令をキーワードで検索します"), entry("tenki", "获取城市天气"))),
    Listing("chat", (entry("send_message", "Send a message to a channel", "channel", "text"),)),
    Listing("garage", (entry("service_automobile", "Book an automobile in"),)),
    Listing("fetch", (entry("fetch", "Download a URL", "url", **READ),)),
]


def catalog(*more):
    return Catalog.of([*LISTINGS, *more])


def many(count, server="bulk"):
    return Listing(server, tuple(entry(f"report_{n}", f"Make report number {n}", "year") for n in range(count)))


def ids(answer):
    return [tool.id for tool in answer.tools]


MEANINGS = {"[UNK]": [0, 0, 0.1], "car": [1, 0, 0], "automobile": [1, 0, 0], "report": [0, 1, 0]}


def _field(number, value):
    """One field of a protocol buffer. Every number here is under 128, and every length fits two bytes."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    data = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(data) & 127 | 128, len(data) >> 7]) + data


def write_toy_model(folder):
    """An ONNX graph that looks each token up in a table, and its tokenizer."""
    values = [value for row in MEANINGS.values() for value in row]
    table = _field(1, len(MEANINGS)) + _field(1, 3) + _field(2, 1) + _field(8, "table")
    table += _field(9, struct.pack(f"<{len(values)}f", *values))
    node = _field(1, "table") + _field(1, "input_ids") + _field(2, "out") + _field(4, "Gather")
    graph = _field(1, node) + _field(2, "toy") + _field(5, table)
    for number, name, kind in [(11, "input_ids", 7), (12, "out", 1)]:
        graph += _field(number, _field(1, name) + _field(2, _field(1, _field(1, kind))))
    folder.mkdir()
    (folder / "model.onnx").write_bytes(_field(1, 8) + _field(7, graph) + _field(8, _field(2, 13)))
    words = {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(MEANINGS)}, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": words}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    return folder
