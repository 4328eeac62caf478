"""The Anthropic Messages API."""

from collections.abc import Iterator
from dataclasses import replace

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text
from tooltare.models.fields import content, unknown_part
from tooltare.models.prompt import (
    BilledRequest,
    Block,
    Definition,
    Media,
    MessageStart,
    Prompt,
    Reasoning,
    Reply,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)

# The provider takes this block out before the model, and before the cache.
BILLING_LINE = "x-anthropic-billing-header"
UNMODELLED = ("disable_parallel_tool_use", "task_budget", "container")
CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
ADVISOR = "advisor_message"
# The kinds of iteration that are not the model's answer to the request.
SIDE_STEPS = (ADVISOR, "compaction")
ROLES: dict[str, Role] = {"system": "developer", "assistant": "assistant"}


def read_prompt(body: JsonObject) -> Prompt:
    tools = {definition.name: definition for definition in map(_definition, as_objects(body.get("tools")))}
    connected = (as_string(server.get("name")) for server in as_objects(body.get("mcp_servers")))
    tools |= {name: Definition(name, hosted="mcp") for name in connected if name not in tools}
    blocks: list[Block] = list(tools.values())
    system = [part for part in content(body.get("system")) if not as_string(part.get("text")).startswith(BILLING_LINE)]
    turns: list[tuple[Role, object]] = [("system", system)]
    turns += [(ROLES.get(as_string(turn.get("role")), "user"), turn.get("content")) for turn in _live(body)]
    for speaker, parts in turns:
        said = [block for part in content(parts) for block in _blocks(part, speaker, tools)]
        blocks += [MessageStart(speaker), *said] if said else []
    thinking = as_string(as_object(body.get("thinking")).get("type"))
    choice, config = as_object(body.get("tool_choice")), as_object(body.get("output_config"))
    output = as_object(config.get("format") or body.get("output_format"))
    edits = as_objects(as_object(body.get("context_management")).get("edits"))
    return Prompt(
        "anthropic",
        as_string(body.get("model")),
        tuple(blocks),
        max_output=as_count(body.get("max_tokens")) or None,
        forced=choice.get("type") in ("any", "tool"),
        thinking="" if thinking == "disabled" else thinking,
        keeps_reasoning=any(edit.get("keep") == "all" for edit in edits),
        output_schema=output if "schema" in output else None,
        unmodelled=tuple(key for key in UNMODELLED if (body | choice | config).get(key)),
    )


def _live(body: JsonObject) -> list[JsonObject]:
    """The provider drops the messages before the last summary that it wrote."""
    turns = as_objects(body["messages"])
    kinds = ([part.get("type") for part in content(turn.get("content"))] for turn in turns)
    return turns[max((at for at, held in enumerate(kinds) if "compaction" in held), default=0) :]


def _definition(tool: JsonObject) -> Definition:
    hosted = "" if "input_schema" in tool or tool.get("type") == "custom" else as_string(tool.get("type"))
    examples = f"\n{as_text(tool['input_examples'])}" if tool.get("input_examples") else ""
    return Definition(
        as_string(tool.get("name") or tool.get("mcp_server_name")) or hosted,
        as_string(tool.get("description")) + examples,
        tool.get("input_schema"),
        deferred=tool.get("defer_loading") is True,
        hosted=hosted,
    )


def _blocks(part: JsonObject, role: Role, tools: dict[str, Definition]) -> Iterator[Block]:
    kind = as_string(part.get("type"))
    if kind == "text":
        yield Text(role, as_string(part.get("text")))
    elif kind in CALLS:
        yield _call(part)
    elif kind.endswith("tool_result"):
        yield from _result(part, tools)
    elif kind in ("thinking", "redacted_thinking"):
        yield Reasoning(as_string(part.get("thinking")))
    elif kind in ("image", "document"):
        yield from _attachment(part, role, tools)
    elif kind in ("tool_reference", "tool_addition"):
        # A deferred tool reaches the model here, where it is referred to, and not among the other tools.
        name = as_string(part.get("tool_name") or as_object(part.get("tool")).get("name"))
        yield replace(tools.get(name, Definition(name)), deferred=False)
    else:
        yield Text(role, unknown_part(part))


def _attachment(part: JsonObject, role: Role, tools: dict[str, Definition]) -> Iterator[Block]:
    source = as_object(part.get("source"))
    if source.get("type") == "text":
        yield Text(role, as_string(source.get("data")))
    elif source.get("type") == "content":
        for inner in content(source.get("content")):
            yield from _blocks(inner, role, tools)
    else:
        data = as_string(source.get("data") or source.get("url") or source.get("file_id"))
        yield Media("image" if part["type"] == "image" else "document", data)


def _call(part: JsonObject) -> ToolCall:
    return ToolCall(as_string(part.get("id")), as_string(part.get("name")), arguments=as_text(part.get("input")))


def _result(part: JsonObject, tools: dict[str, Definition]) -> Iterator[Block]:
    held = part.get("content")
    parts = content(as_object(held).get("tool_references", held))
    inner = [block for entry in parts for block in _blocks(entry, "tool", tools)]
    text = "\n".join(block.text for block in inner if isinstance(block, Text))
    media = tuple(block for block in inner if isinstance(block, Media))
    yield ToolResult(as_string(part.get("tool_use_id")), text, part.get("is_error") is True, media)
    yield from (block for block in inner if isinstance(block, Definition))


def read_reply(events: list[JsonObject]) -> Reply:
    model = ""
    counts: JsonObject = {}
    calls: dict[int, ToolCall] = {}
    arguments: dict[int, list[str]] = {}
    said: list[str] = []
    for event in events:
        message, index = as_object(event.get("message")) or event, as_count(event.get("index"))
        model = as_string(message.get("model")) or model
        counts |= {key: value for key, value in as_object(message.get("usage")).items() if value}
        for at, part in [
            *enumerate(as_objects(message.get("content"))),
            (index, as_object(event.get("content_block"))),
        ]:
            if part.get("type") in CALLS:
                calls[at] = _call(part)
            said.append(as_string(part.get("text")))
        said.append(as_string(as_object(event.get("delta")).get("text")))
        if piece := as_string(as_object(event.get("delta")).get("partial_json")):
            arguments.setdefault(index, []).append(piece)
    whole = (replace(call, arguments="".join(arguments.get(at, call.arguments))) for at, call in calls.items())
    return Reply(model, read_usage(counts), tuple(whole), text="".join(said))


def read_usage(counts: JsonObject) -> Usage | None:
    """A reply's `usage`, as the API gives it and as Claude Code's transcripts keep it.

    With `iterations`, the provider made several requests for one reply. The top-level counts then add up some of them
    and leave out the rest, so only the iterations are read: the model's last is the window, and all are billed.
    """
    # Anthropic's own `service_tier` is paid for by contract, and does not change the price of a token.
    tier = "fast" if counts.get("speed") == "fast" else ""
    steps = [(step, usage) for step in as_objects(counts.get("iterations")) if (usage := _one_usage(step, tier))]
    if not steps:
        return _one_usage(counts, tier)
    last = max((at for at, (step, _) in enumerate(steps) if step.get("type") not in SIDE_STEPS), default=len(steps) - 1)
    _, window = steps.pop(last)
    others = (
        BilledRequest(as_string(step.get("model")), replace(usage, tier="") if step.get("type") == ADVISOR else usage)
        for step, usage in steps
    )
    return replace(window, others=tuple(others))


def _one_usage(counts: JsonObject, tier: str) -> Usage | None:
    """`input_tokens` is only what follows the last cache breakpoint, so the three counts are added."""
    read, write = as_count(counts.get("cache_read_input_tokens")), as_count(counts.get("cache_creation_input_tokens"))
    total = as_count(counts.get("input_tokens")) + read + write
    hour = as_count(as_object(counts.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return Usage(total, read, write, as_count(counts.get("output_tokens")), hour, tier) if total else None
