"""What OpenAI's two APIs have in common: tools, content parts and usage."""

from collections.abc import Iterator

from tooltare.jsondata import JsonObject, as_count, as_object, as_objects, as_string, as_text
from tooltare.models.fields import content, unknown_part
from tooltare.models.prompt import Definition, Media, Namespace, Role, Text, ToolResult, Usage

ROLES: dict[str, Role] = {"system": "system", "developer": "developer", "assistant": "assistant"}


def role_of(message: JsonObject) -> Role:
    return ROLES.get(as_string(message.get("role")), "user")


def definitions(tools: object, namespace: str = "", *, loaded: bool = False) -> Iterator[Definition | Namespace]:
    """`loaded` tools came from a search, so they reach the model even when marked as deferred."""
    for tool in as_objects(tools):
        kind = as_string(tool.get("type")) or "function"
        inner = as_object(tool.get("function") or tool.get(kind)) or tool
        name, description = as_string(inner.get("name")), as_string(inner.get("description"))
        if kind == "namespace":
            yield Namespace(name, description)
            yield from definitions(tool.get("tools"), name, loaded=loaded)
            continue
        grammar = as_object(inner.get("format"))
        yield Definition(
            name or as_string(tool.get("server_label")) or kind,
            description,
            inner.get("parameters"),
            namespace,
            deferred=tool.get("defer_loading") is True and not loaded,
            hosted="" if kind in ("function", "custom") or "parameters" in inner else kind,
            grammar=as_string((as_object(grammar.get("grammar")) or grammar).get("definition")),
        )


def said(value: object, role: Role) -> Iterator[Text | Media]:
    for part in content(value):
        kind = as_string(part.get("type"))
        if "image" in kind or kind == "computer_screenshot":
            image = as_object(part.get("image_url")) or part
            address = as_string(image.get("url") or image.get("image_url") or image.get("file_id"))
            yield Media("image", address, low_detail=image.get("detail") == "low")
        elif "audio" in kind:
            yield Media("audio", as_string(as_object(part.get("input_audio")).get("data")))
        elif "file" in kind:
            file = as_object(part.get("file")) or part
            yield Media("document", as_string(file.get("file_data") or file.get("file_id") or file.get("file_url")))
        else:
            text = part.get("text", part.get("refusal"))
            yield Text(role, unknown_part(part) if text is None else as_text(text))


def result(call_id: object, output: object, name: str = "") -> ToolResult:
    """Neither API can mark a result as an error."""
    parts = list(said(output, "tool"))
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    return ToolResult(as_string(call_id), text, media=tuple(p for p in parts if isinstance(p, Media)), name=name)


def forced(body: JsonObject) -> bool:
    choice = body.get("tool_choice", body.get("function_call"))
    return choice == "required" or (isinstance(choice, dict) and choice.get("mode") != "auto")


def unmodelled(body: JsonObject) -> tuple[str, ...]:
    settings = {
        "parallel_tool_calls": body.get("parallel_tool_calls") is False and body.get("tools"),
        "web_search_options": body.get("web_search_options") is not None,
        "reasoning.mode": as_object(body.get("reasoning")).get("mode") == "pro",
    }
    return tuple(name for name, is_set in settings.items() if is_set)


def read_usage(counts: JsonObject, tier: str = "") -> Usage | None:
    """`tier` is the reply's `service_tier`."""
    total = as_count(counts.get("prompt_tokens") or counts.get("input_tokens"))
    details = as_object(counts.get("prompt_tokens_details") or counts.get("input_tokens_details"))
    # Routers and compatible servers add their own names for the cache's counts.
    own_read = counts.get("prompt_cache_hit_tokens") or counts.get("cache_read_input_tokens")
    read = as_count(details.get("cached_tokens") or own_read)
    write = as_count(details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens"))
    if read + write > total:  # a router has passed on Anthropic's figure, which leaves the cache out
        total += read + write
    output = as_count(counts.get("completion_tokens") or counts.get("output_tokens"))
    # OpenAI counts reasoning as output. xAI and Google's compatible endpoint count it apart, which only the sum shows.
    output_details = as_object(counts.get("completion_tokens_details") or counts.get("output_tokens_details"))
    reasoning = as_count(output_details.get("reasoning_tokens") or counts.get("reasoning_tokens"))
    if counts.get("total_tokens") is None and reasoning > output:
        output += reasoning
    output = max(output, as_count(counts.get("total_tokens")) - total)
    return Usage(total, read, write, output, tier=tier) if total else None
