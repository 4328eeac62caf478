"""A stored turn as a span and metrics, by OpenTelemetry's conventions for generative AI."""

from urllib.parse import urlsplit

from tooltare.store.turns import RecordedTurn
from tooltare.telemetry import Attributes, Telemetry


def export_turn(telemetry: Telemetry, url: str, path: str, traceparent: str, ended: float, turn: RecordedTurn) -> None:
    """The figures are the stored ones, so their totals are those of `report`. `url` and `path` are the request's."""
    gemini = "generatecontent" in path.lower()
    operation = "generate_content" if gemini else "chat"
    labels: Attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": "gcp.gemini" if gemini else "anthropic" if "/messages" in path else "openai",
        "gen_ai.request.model": turn.model,
        "server.address": urlsplit(url).hostname or "",
    }
    error: Attributes = {}
    if turn.failure or not turn.accepted:
        error["error.type"] = turn.failure or ("_OTHER" if turn.errored else str(turn.status or "cancelled"))
    telemetry.observe("gen_ai.client.operation.duration", "s", ended - turn.time, labels | error)
    telemetry.count("tooltare.overflows", "{turn}", int(turn.failure in ("overflow", "cut")), labels)
    figures: Attributes = {"gen_ai.conversation.id": turn.session, "tooltare.tokens.basis": turn.basis}
    figures |= {"tooltare.tokens.base": turn.base_tokens} | ({"tooltare.ceiling": turn.ceiling} if turn.ceiling else {})
    if turn.accepted:  # a request that was refused used no tokens
        figures |= _export_usage(telemetry, turn, labels)
    parent = {"traceparent": traceparent}
    telemetry.past_span(f"{operation} {turn.model}", "CLIENT", labels | error | figures, turn.time, ended, parent)


def _export_usage(telemetry: Telemetry, turn: RecordedTurn, labels: Attributes) -> Attributes:
    """Record a turn's tokens in the metrics, and return them as a span's attributes."""
    figures: Attributes = {}
    tokens = {"input": turn.total_tokens} | ({"output": turn.reported.output} if turn.reported else {})
    for kind, count in tokens.items():
        figures[f"gen_ai.usage.{kind}_tokens"] = count
        telemetry.observe("gen_ai.client.token.usage", "{token}", count, labels | {"gen_ai.token.type": kind})
    telemetry.observe("tooltare.tokens.base", "{token}", turn.base_tokens, labels)
    if turn.reported:
        figures["gen_ai.usage.cache_read.input_tokens"] = turn.reported.cache_read
        figures["gen_ai.usage.cache_creation.input_tokens"] = turn.reported.cache_write
    if turn.fit:
        figures |= {
            "tooltare.tokens.held_back": turn.fit.saved,
            "tooltare.tokens.hidden_rounds": turn.fit.hidden_tokens,
        }
        telemetry.count("tooltare.tokens.held_back", "{token}", turn.fit.saved, {"tooltare.kind": "fit"}, may_fall=True)
    return figures
