"""The table of renderings."""

from tooltare.tokens.models import Family, Model
from tooltare.wire.prompt import Prompt
from tooltare.wire.rendering.claude import ClaudeRendering
from tooltare.wire.rendering.gemini import GeminiRendering
from tooltare.wire.rendering.openai import OpenAIRendering
from tooltare.wire.rendering.template import Rendering

RENDERINGS: dict[Family, type[Rendering]] = {
    "claude": ClaudeRendering,
    "openai": OpenAIRendering,
    "gemini": GeminiRendering,
    "other": Rendering,
}


def rendering_for(model: Model, prompt: Prompt) -> Rendering:
    """The model decides, not the API: a router turns any API's request into the model's own."""
    return RENDERINGS[model.family](model, prompt)
