"""How each family of models is shown its tools and messages."""

from tooltare.models.model import Family, Model
from tooltare.models.prompt import Prompt
from tooltare.models.rendering.claude import ClaudeRendering
from tooltare.models.rendering.openai import OpenAIRendering
from tooltare.models.rendering.served import ServedRendering
from tooltare.models.rendering.template import GeminiRendering, Rendering

RENDERINGS: dict[Family, type[Rendering]] = {
    "claude": ClaudeRendering,
    "openai": OpenAIRendering,
    "gemini": GeminiRendering,
    "other": Rendering,
}


def rendering_for(model: Model, prompt: Prompt) -> Rendering:
    """The model decides, not the API: a router turns any API's request into the model's own."""
    if model.server and (template := model.server.template) and template.frames:
        return ServedRendering(model, prompt, template, template.frames)
    return RENDERINGS[model.family](model, prompt)
