"""From a request body to its bill."""

import hashlib
from collections.abc import Iterable, Iterator

from tooltare.clients.labels import Label, Span
from tooltare.clients.markers import Markers, markers_for
from tooltare.errors import TooltareError
from tooltare.measure.bill import Bill, Part
from tooltare.tokens.models import Model, model_named
from tooltare.wire.media import image_size, pages
from tooltare.wire.prompt import (
    Block,
    Definition,
    Media,
    Namespace,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Turn,
)
from tooltare.wire.rendering.families import rendering_for
from tooltare.wire.rendering.template import Cost
from tooltare.wire.request import read_prompt

# A second of compressed sound is about 21,000 characters of base64, and costs up to 32 tokens.
AUDIO_CHARS_PER_TOKEN = 650


def itemise(
    body: object,
    *,
    model: Model | str | None = None,
    path: str = "",
    servers: Iterable[str] = (),
    reported: int | None = None,
    ceiling: int | None = None,
    reserve: int | None = None,
) -> Bill:
    """Give every token of a request to one category and one source.

    `model` recounts it for another model. `path` is the request's URL, where Gemini names its model. `servers` are the
    names of the user's MCP servers, which some clients run together with their tools' names. `reported` is the
    provider's own count.
    """
    try:
        prompt = read_prompt(body, path)
        chosen = model if isinstance(model, Model) else model_named(model or prompt.model)
        itemiser = _Itemiser(prompt, chosen, servers)
        parts = tuple(itemiser.parts())
    except RecursionError:
        raise TooltareError("This request nests too deeply to be read. Check that it is a real request.") from None
    doubts = _doubts(prompt, chosen)
    bill = Bill(
        chosen.name,
        "counted" if itemiser.rendering.checked and not doubts else "estimated",
        parts,
        client="" if itemiser.markers.client == Markers.client else itemiser.markers.client,
        ceiling=ceiling or chosen.ceiling,
        reserved=(prompt.max_output or 0) if reserve is None else reserve,
        notes=doubts,
    )
    return bill.with_reported(reported) if reported else bill


def _doubts(prompt: Prompt, model: Model) -> tuple[str, ...]:
    """What makes the figure an estimate."""
    hosted = ", ".join(tool.name for tool in prompt.tools if tool.hosted and not tool.deferred)
    media = any(isinstance(b, Media) or (isinstance(b, ToolResult) and b.media) for b in prompt.blocks)
    sealed = any(isinstance(b, Reasoning) and b.sealed and not (b.text or b.spent) for b in prompt.blocks)
    stand_in = f"The tokenizer of {model.vocabulary.name} stands in for this model's; --tokenizer takes its own."
    notes = {
        stand_in: not model.own_vocabulary,
        "The provider holds earlier turns or cached content, which are not in this request.": prompt.stored,
        f"The provider adds its own text for these tools: {hosted}.": hosted,
        "Images, documents and sound are estimated from their size.": media,
        "Encrypted reasoning can't be counted.": sealed,
    }
    return tuple(note for note, applies in notes.items() if applies)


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
            case Turn(role="system" | "developer"):
                return [self._part(Label("scaffolding", "provider", "framing"), self.rendering.turn(block))]
            case Turn():
                return [self._part(Label("messages", "provider", "framing"), self.rendering.turn(block))]
            case Text():
                return self._text(block)
            case Reasoning():
                return [self._part(Label("messages", "assistant", "reasoning"), self.rendering.reasoning(block))]
            case Media():
                return [self._media(Label("messages", "user", block.kind), block)]
            case ToolCall():
                return [self._part(Label("messages", "assistant", "tool calls"), self.rendering.call(block))]
            case ToolResult():
                return self._result(block)

    def _text(self, block: Text) -> list[Part]:
        cost = self.rendering.text(block.text)
        spans = self.markers.split(Text(block.role, cost.text), self.servers)
        return [self._part(span.label, Cost(span.text, 0 if at else cost.frame)) for at, span in enumerate(spans)]

    def _definition(self, tool: Definition) -> list[Part]:
        spans = self.markers.within_tool(tool, self.servers)
        guests = [Span(span.label, self.rendering.description(span.text)) for span in spans]
        return self._shared(
            self.markers.tool(tool.name, tool.namespace, self.servers), self.rendering.definition(tool), guests
        )

    def _result(self, result: ToolResult) -> list[Part]:
        call = self.calls.get(result.id) if result.id else None
        owners = self.markers.called(call or ToolCall("", result.name), self.servers)
        source, name = owners[0] if len(owners) == 1 else (self.markers.client, result.name or "(earlier call)")
        label = Label("tool_results", source, name)
        parts = self._shared(label, self.rendering.result(result), self.markers.within_result(result))
        return parts + [self._media(label, media) for media in result.media]

    def _shared(self, label: Label, cost: Cost, guests: list[Span]) -> list[Part]:
        """A stretch that holds others' text: they take theirs, and it keeps the rest."""
        parts = [self._part(span.label, Cost(span.text)) for span in guests]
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
