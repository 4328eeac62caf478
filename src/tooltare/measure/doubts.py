"""Why a count is only an estimate. One with no doubt is `counted`."""

from tooltare.wire.prompt import Media, Reasoning, ToolResult
from tooltare.wire.rendering.template import Rendering


def doubts_about(rendering: Rendering) -> tuple[str, ...]:
    prompt, model = rendering.prompt, rendering.model
    hosted = ", ".join(tool.name for tool in prompt.tools if tool.hosted and not tool.deferred)
    media = any(isinstance(b, Media) or (isinstance(b, ToolResult) and b.media) for b in prompt.blocks)
    reasoning = any(isinstance(block, Reasoning) and rendering.keeps(block) for block in prompt.blocks)
    remedy = "; --tokenizer takes its own" if model.is_open else ""
    notes = {
        f"The tokenizer {model.vocabulary.name} stands in for this model's{remedy}.": not model.own_vocabulary,
        "How this model is shown its tools and messages is assumed.": model.own_vocabulary and not rendering.checked,
        "The provider holds earlier turns or cached content, which are not in this request.": prompt.stored,
        f"The provider adds its own text for these tools: {hosted}.": hosted,
        f"The provider changes its own text for these settings: {', '.join(prompt.unmodelled)}.": prompt.unmodelled,
        "Images, documents and sound are estimated from their size.": media,
        "The model may read more of its earlier reasoning than the request shows.": reasoning,
    }
    return tuple(note for note, applies in notes.items() if applies)
