"""The Anthropic Messages API."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.protocol.messages import Json, table
from tooltare.wire.fields import as_text, content, number, string, tables, unknown_part
from tooltare.wire.prompt import (
    Block,
    Definition,
    Media,
    Prompt,
    Reasoning,
    Reply,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
)

# The provider takes this block out before the model, and before the cache.
BILLING_LINE = "x-anthropic-billing-header"
UNMODELLED = ("disable_parallel_tool_use", "task_budget", "container")
CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
ROLES: dict[str, Role] = {"system": "developer", "assistant": "assistant"}


def read_prompt(body: Json) -> Prompt:
    tools = {definition.name: definition for definition in map(_definition, tables(body.get("tools")))}
    connected = (string(server.get("name")) for server in tables(body.get("mcp_servers")))
    tools |= {name: Definition(name, hosted="mcp") for name in connected if name not in tools}
    blocks: list[Block] = list(tools.values())
    system = [part for part in content(body.get("system")) if not string(part.get("text")).startswith(BILLING_LINE)]
    turns: list[tuple[Role, object]] = [("system", system)]
    turns += [(ROLES.get(string(turn.get("role")), "user"), turn.get("content")) for turn in _live(body)]
    for speaker, parts in turns:
        said = [block for part in content(parts) for block in _blocks(part, speaker, tools)]
        blocks += [Turn(speaker), *said] if said else []
    thinking = string(table(body.get("thinking")).get("type"))
    choice, config = table(body.get("tool_choice")), table(body.get("output_config"))
    output = table(config.get("format") or body.get("output_format"))
    edits = tables(table(body.get("context_management")).get("edits"))
    return Prompt(
        "anthropic",
        string(body.get("model")),
        tuple(blocks),
        max_output=number(body.get("max_tokens")) or None,
        forced=choice.get("type") in ("any", "tool"),
        thinking="" if thinking == "disabled" else thinking,
        keeps_reasoning=any(edit.get("keep") == "all" for edit in edits),
        output_schema=output if "schema" in output else None,
        unmodelled=tuple(key for key in UNMODELLED if (body | choice | config).get(key)),
    )


def _live(body: Json) -> list[Json]:
    """The provider drops the messages before the last summary that it wrote."""
    turns = tables(body["messages"])
    kinds = ([part.get("type") for part in content(turn.get("content"))] for turn in turns)
    return turns[max((at for at, held in enumerate(kinds) if "compaction" in held), default=0) :]


def _definition(tool: Json) -> Definition:
    hosted = "" if "input_schema" in tool or tool.get("type") == "custom" else string(tool.get("type"))
    examples = f"\n{as_text(tool['input_examples'])}" if tool.get("input_examples") else ""
    return Definition(
        string(tool.get("name") or tool.get("mcp_server_name")) or hosted,
        string(tool.get("description")) + examples,
        tool.get("input_schema"),
        deferred=tool.get("defer_loading") is True,
        hosted=hosted,
    )


def _blocks(part: Json, role: Role, tools: dict[str, Definition]) -> Iterator[Block]:
    kind = string(part.get("type"))
    if kind == "text":
        yield Text(role, string(part.get("text")))
    elif kind in CALLS:
        yield _call(part)
    elif kind.endswith("tool_result"):
        yield from _result(part, tools)
    elif kind in ("thinking", "redacted_thinking"):
        yield Reasoning(string(part.get("thinking")))
    elif kind in ("image", "document"):
        yield from _attachment(part, role, tools)
    elif kind in ("tool_reference", "tool_addition"):
        # A deferred tool reaches the model here, where it is referred to, and not among the other tools.
        name = string(part.get("tool_name") or table(part.get("tool")).get("name"))
        yield replace(tools.get(name, Definition(name)), deferred=False)
    else:
        yield Text(role, unknown_part(part))


def _attachment(part: Json, role: Role, tools: dict[str, Definition]) -> Iterator[Block]:
    source = table(part.get("source"))
    if source.get("type") == "text":
        yield Text(role, string(source.get("data")))
    elif source.get("type") == "content":
        for inner in content(source.get("content")):
            yield from _blocks(inner, role, tools)
    else:
        data = string(source.get("data") or source.get("url") or source.get("file_id"))
        yield Media("image" if part["type"] == "image" else "document", data)


def _call(part: Json) -> ToolCall:
    return ToolCall(string(part.get("id")), string(part.get("name")), arguments=as_text(part.get("input")))


def _result(part: Json, tools: dict[str, Definition]) -> Iterator[Block]:
    held = part.get("content")
    parts = content(table(held).get("tool_references", held))
    inner = [block for entry in parts for block in _blocks(entry, "tool", tools)]
    text = "\n".join(block.text for block in inner if isinstance(block, Text))
    media = tuple(block for block in inner if isinstance(block, Media))
    yield ToolResult(string(part.get("tool_use_id")), text, part.get("is_error") is True, media)
    yield from (block for block in inner if isinstance(block, Definition))


def read_reply(events: list[Json]) -> Reply:
    model = ""
    counts: Json = {}
    calls: dict[int, ToolCall] = {}
    arguments: dict[int, list[str]] = {}
    for event in events:
        message, index = table(event.get("message")) or event, number(event.get("index"))
        model = string(message.get("model")) or model
        counts |= {key: value for key, value in table(message.get("usage")).items() if value}
        for at, part in [*enumerate(tables(message.get("content"))), (index, table(event.get("content_block")))]:
            if part.get("type") in CALLS:
                calls[at] = _call(part)
        if piece := string(table(event.get("delta")).get("partial_json")):
            arguments.setdefault(index, []).append(piece)
    whole = (replace(call, arguments="".join(arguments.get(at, call.arguments))) for at, call in calls.items())
    return Reply(model, read_usage(counts), tuple(whole))


def read_usage(counts: Json) -> Usage | None:
    """`input_tokens` is only what follows the last cache breakpoint, so the three counts are added."""
    read, write = number(counts.get("cache_read_input_tokens")), number(counts.get("cache_creation_input_tokens"))
    total = number(counts.get("input_tokens")) + read + write
    hour = number(table(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(total, read, write, number(counts.get("output_tokens")), hour) if total else None
