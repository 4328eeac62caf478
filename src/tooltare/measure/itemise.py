"""From a request body to its bill."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from tooltare.clients.labels import Label, Span
from tooltare.clients.markers import Markers, markers_for
from tooltare.errors import TooltareError
from tooltare.jsondata import as_text
from tooltare.measure.bill import Bill, Part
from tooltare.models.attachments import image_size, pages
from tooltare.models.model import Model, model_named
from tooltare.models.prompt import (
    Block,
    Definition,
    Media,
    MessageStart,
    Namespace,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from tooltare.models.rendering import rendering_for
from tooltare.models.rendering.template import Cost, Rendering
from tooltare.models.request import read_prompt

# A second of compressed sound is about 21,000 characters of base64, and costs up to 32 tokens.
AUDIO_CHARS_PER_TOKEN = 650
# Twice the text that the largest windows, of two million tokens, can hold.
MAX_CHARS = 16_000_000


def itemise(
    body: object,
    *,
    model: Model | str | None = None,
    path: str = "",
    servers: Iterable[str] = (),
    ceiling: int | None = None,
    reserve: int | None = None,
    tokenizer: Path | None = None,
) -> Bill:
    """Give every token of a request to one category and one source.

    `body` may be the `Prompt` that a caller has already read from it. `model` recounts it for another model. `path` is
    the request's URL, where Gemini names its model. `servers` are the names of the user's MCP servers, which some
    clients run together with their tools' names. `tokenizer` is a local `tokenizer.json` to count with.
    """
    try:
        prompt = body if isinstance(body, Prompt) else read_prompt(body, path)
        _check_length(prompt)
        chosen = model if isinstance(model, Model) else model_named(model or prompt.model, tokenizer)
        itemiser = _Itemiser(prompt, chosen, servers)
        parts = tuple(itemiser.parts())
    except RecursionError:
        raise TooltareError("This request nests too deeply to be read. Check that it is a real request.") from None
    doubts = _doubts(itemiser.rendering)
    return Bill(
        chosen.name,
        "estimated" if doubts else "counted",
        parts,
        client="" if itemiser.markers.client == Markers.client else itemiser.markers.client,
        ceiling=chosen.choose_ceiling(given=ceiling, requested=prompt.context_window),
        reserved=(prompt.max_output or 0) if reserve is None else reserve,
        notes=doubts,
    )


def _doubts(rendering: Rendering) -> tuple[str, ...]:
    """The reasons why a count is only an estimate. A count with none is `counted`."""
    prompt, model = rendering.prompt, rendering.model
    hosted = ", ".join(tool.name for tool in prompt.tools if tool.hosted and not tool.deferred)
    media = any(isinstance(b, Media) or (isinstance(b, ToolResult) and b.media) for b in prompt.blocks)
    reasoning = any(isinstance(block, Reasoning) and rendering.keeps(block) for block in prompt.blocks)
    remedy = "; --tokenizer takes its own" if model.is_open else ""
    assumed = model.own_vocabulary and not rendering.checked
    notes = {
        f"The tokenizer {model.vocabulary.name} stands in for this model's{remedy}.": not model.own_vocabulary,
        "The exact text that this model gets for tools and messages is unknown, so a usual one is assumed.": assumed,
        "The provider holds earlier turns or cached content, which are not in this request.": prompt.stored,
        f"The provider adds its own text for these tools: {hosted}.": hosted,
        f"The provider changes its own text for these settings: {', '.join(prompt.unmodelled)}.": prompt.unmodelled,
        "Images, documents and sound are estimated from their size.": media,
        "The model may read more of its earlier reasoning than the request shows.": reasoning,
    }
    return tuple(note for note, applies in notes.items() if applies)


def _check_length(prompt: Prompt) -> None:
    texts = [block.text for block in prompt.blocks if isinstance(block, Text | Reasoning | ToolResult)]
    texts += [call.arguments for call in prompt.calls]
    texts += [tool.description + as_text(tool.schema) for tool in prompt.tools]
    if (length := sum(map(len, texts))) > MAX_CHARS:
        raise TooltareError(
            f"This request has {length:,} characters of text, over the limit of {MAX_CHARS:,} and more than any"
            " model takes. Check that it is a real request."
        )


class _Itemiser:
    def __init__(self, prompt: Prompt, model: Model, servers: Iterable[str]) -> None:
        self.prompt = prompt
        self.model = model
        self.rendering = rendering_for(model, prompt)
        self.markers = markers_for(prompt)
        self.servers = self.markers.servers(prompt, tuple(servers))
        self.calls = {call.id: call for call in prompt.calls}

    def parts(self) -> Iterator[Part]:
        yield self._part(Label("scaffolding", "provider", "framing"), self.rendering.request())
        if self.prompt.tools:
            yield self._part(Label("scaffolding", "provider", "tool preamble"), self.rendering.tool_preamble())
        if self.prompt.output_schema:
            yield self._part(Label("scaffolding", self.markers.client, "output schema"), self.rendering.output_schema())
        for block in self.prompt.blocks:
            yield from self._block(block)

    def _block(self, block: Block) -> Iterable[Part]:
        match block:
            case Definition():
                return () if block.deferred else self._definition(block)
            case Namespace():
                return [self._part(self.markers.heading(block, self.servers), self.rendering.namespace(block))]
            case MessageStart(role="system" | "developer"):
                return [self._part(Label("scaffolding", "provider", "framing"), self.rendering.turn(block))]
            case MessageStart():
                return [self._part(Label("messages", "provider", "framing"), self.rendering.turn(block))]
            case Text():
                return self._text(block)
            case Reasoning():
                cost = self.rendering.reasoning(block) if self.rendering.keeps(block) else Cost()
                return [self._part(Label("messages", "assistant", "reasoning"), cost)]
            case Media():
                return [self._media(Label("messages", "user", block.kind), block)]
            case ToolCall():
                return [self._part(Label("messages", "assistant", "tool calls"), self.rendering.call(block))]
            case ToolResult():
                return self._result(block)

    def _text(self, block: Text) -> list[Part]:
        return [self._part(span.label, Cost(span.text)) for span in self.markers.split(block, self.servers)]

    def _definition(self, tool: Definition) -> list[Part]:
        spans = self.markers.within_tool(tool, self.servers)
        quoted = [Span(span.label, self.rendering.description(span.text)) for span in spans]
        return self._shared(
            self.markers.tool(tool.name, tool.namespace, self.servers), self.rendering.definition(tool), quoted
        )

    def _result(self, result: ToolResult) -> list[Part]:
        written = (result.id and self.calls.get(result.id)) or ToolCall("", result.name)
        call = replace(written, name=self.prompt.name_of(written))
        owners = self.markers.called(call, self.servers)
        source, name = owners[0] if len(owners) == 1 else (self.markers.client, call.name or "(earlier call)")
        label = Label("tool_results", source, name)
        parts = self._shared(label, self.rendering.result(result), self.markers.within_result(result))
        return parts + [self._media(label, media) for media in result.media]

    def _shared(self, label: Label, cost: Cost, quoted: list[Span]) -> list[Part]:
        """Bill a stretch that quotes text of other sources. Each gets its own part, and `label` gets the rest."""
        parts = [self._part(span.label, Cost(span.text)) for span in quoted]
        return [self._part(label, Cost(cost.text, cost.frame - sum(part.tokens for part in parts))), *parts]

    def _media(self, label: Label, media: Media) -> Part:
        if media.kind == "image":
            tokens = self.rendering.image(image_size(media), low_detail=media.low_detail)
        elif media.kind == "audio":
            tokens = len(media.data) // AUDIO_CHARS_PER_TOKEN
        else:
            tokens = self.rendering.page_tokens * pages(media)
        return Part(label.category, label.source, label.name, tokens, _digest(media.data))

    def _part(self, label: Label, cost: Cost) -> Part:
        tokens = self.model.count(cost.text) + cost.frame
        return Part(label.category, label.source, label.name, tokens, _digest(cost.text))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
