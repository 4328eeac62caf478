"""Exporting spans and metrics with OpenTelemetry, when the standard `OTEL_*` variables name a collector.

Without those variables the SDK is not imported. With them, its own threads do the sending, and drop what a slow
collector can't take. Callers pass names and figures only: never arguments, results or conversation text.
"""

import importlib
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from tooltare.errors import RpcError
from tooltare.version import VERSION

logger = logging.getLogger(__name__)

type Attributes = dict[str, str | int | float | bool]
type SpanKind = Literal["SERVER", "CLIENT", "INTERNAL"]

# At exit, a collector gets this long to take what is left. Clients send SIGKILL a few seconds after SIGTERM.
CLOSE_SECONDS = 2
# The histogram buckets that the semantic conventions advise.
_BOUNDS = {
    "s": (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300),
    "{token}": tuple(4**power for power in range(14)),
}
_EXPORTERS = {"TRACES": ("trace_exporter", "OTLPSpanExporter"), "METRICS": ("metric_exporter", "OTLPMetricExporter")}
_TRANSPORTS = {"http/protobuf": "http", "grpc": "grpc"}


def start_telemetry() -> "Telemetry | None":
    """None unless the environment asks for it. A setting that can't be used costs a warning, and stops nothing."""
    if not (signals := [signal for signal in _EXPORTERS if _is_wanted(signal)]):
        return None
    try:
        return Telemetry({signal: _exporter(signal) for signal in signals})
    except ImportError as error:
        package = "opentelemetry-exporter-otlp-proto-grpc" if "grpc" in str(error) else "tooltare[otel]"
        logger.warning("OTEL_* variables are set, but nothing is exported. Install `%s`.", package)
    except (ValueError, OSError) as error:
        logger.warning("Nothing is exported, because of the OTEL_* variables: %s", error)
    return None


def _is_wanted(signal: str) -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    if exporters := os.environ.get(f"OTEL_{signal}_EXPORTER", "").replace(",", " ").split():
        return "otlp" in exporters
    return bool(_setting(signal, "ENDPOINT"))


def _setting(signal: str, name: str) -> str:
    own, common = f"OTEL_EXPORTER_OTLP_{signal}_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return (os.environ.get(own) or os.environ.get(common, "")).strip()


def _exporter(signal: str) -> Any:
    protocol = _setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _TRANSPORTS:
        raise ValueError(f"the protocol {protocol!r} is not one of {', '.join(_TRANSPORTS)}.")
    module, name = _EXPORTERS[signal]
    return getattr(
        importlib.import_module(f"opentelemetry.exporter.otlp.proto.{_TRANSPORTS[protocol]}.{module}"), name
    )()


class _FirstWarning(logging.Handler):
    """The SDK logs every failed attempt, which would fill a client's terminal while a collector is down."""

    def emit(self, record: logging.LogRecord) -> None:
        self.setLevel(logging.CRITICAL + 1)
        logger.warning("OpenTelemetry: %s (Later warnings are not shown.)", record.getMessage()[:300])


class Telemetry:
    """One process's tracer and meter. They are not made global, so a program that embeds tooltare keeps its own."""

    def __init__(self, exporters: Mapping[str, Any]) -> None:
        from opentelemetry import propagate, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        if not (sdk_log := logging.getLogger("opentelemetry")).handlers:
            sdk_log.addHandler(_FirstWarning(logging.WARNING))
            sdk_log.propagate = False
        # Replicas need an id each, or a collector would take their counters for one.
        ours = {"service.version": VERSION, "service.instance.id": os.urandom(8).hex()}
        resource = Resource(ours).merge(Resource.create())
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "tooltare"}))
        spans = TracerProvider(resource=resource, shutdown_on_exit=False)
        if "TRACES" in exporters:
            spans.add_span_processor(BatchSpanProcessor(exporters["TRACES"]))
        readers = [PeriodicExportingMetricReader(exporters["METRICS"])] if "METRICS" in exporters else []
        metrics = MeterProvider(readers, resource=resource, shutdown_on_exit=False)
        self._trace, self._propagate, self._providers = trace, propagate, (spans, metrics)
        self._tracer, self._meter = spans.get_tracer("tooltare", VERSION), metrics.get_meter("tooltare", VERSION)
        self._instruments: dict[str, Any] = {}

    @contextmanager
    def span(
        self, name: str, kind: SpanKind, attributes: Attributes, metric: str, parent: Mapping[str, object] | None = None
    ) -> Iterator[None]:
        """Time the block, as a span and in the histogram `metric`. The block may add `error.type` to `attributes`.

        `parent` holds a remote caller's trace context. Without it, the span that is open is the parent.
        """
        began = time.perf_counter()
        span = self._tracer.start_span(name, self._context(parent), self._trace.SpanKind[kind])
        try:
            with self._trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield
        except RpcError as error:
            attributes["error.type"] = attributes["rpc.response.status_code"] = str(error.code)
            raise
        except BaseException as error:  # its message may quote an argument
            attributes["error.type"] = type(error).__name__
            raise
        finally:
            self._end(span, attributes, None)
            self.observe(metric, "s", time.perf_counter() - began, attributes)

    def past_span(
        self, name: str, kind: SpanKind, attributes: Attributes, began: float, ended: float, parent: Mapping[str, str]
    ) -> None:
        """A span for work that is over. Times are in seconds since the epoch."""
        start = int(began * 1e9)
        span = self._tracer.start_span(name, self._context(parent), self._trace.SpanKind[kind], start_time=start)
        self._end(span, attributes, int(ended * 1e9))

    def annotate(self, attributes: Attributes) -> bool:
        """Add to the span that is open, and tell whether there is one."""
        span = self._trace.get_current_span()
        span.set_attributes(attributes)
        return span.get_span_context().is_valid

    def trace_context(self) -> dict[str, str]:
        """The fields, such as `traceparent`, that make the open span the parent of a server's."""
        fields: dict[str, str] = {}
        self._propagate.inject(fields)
        return fields

    def observe(self, name: str, unit: str, value: float, attributes: Attributes) -> None:
        """Add a value to a histogram."""
        if name not in self._instruments:
            bounds = _BOUNDS[unit]
            self._instruments[name] = self._meter.create_histogram(
                name, unit, explicit_bucket_boundaries_advisory=bounds
            )
        self._instruments[name].record(value, attributes)

    def count(self, name: str, unit: str, value: int, attributes: Attributes, *, may_fall: bool = False) -> None:
        """Add a value to a sum."""
        if name not in self._instruments:
            create: Any = self._meter.create_up_down_counter if may_fall else self._meter.create_counter
            self._instruments[name] = create(name, unit)
        self._instruments[name].add(value, attributes)

    def close(self) -> None:
        """Send what is left. Blocks for up to `CLOSE_SECONDS`."""
        threads = [threading.Thread(target=provider.shutdown, daemon=True) for provider in self._providers]
        deadline = time.monotonic() + CLOSE_SECONDS
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _context(self, parent: Mapping[str, object] | None) -> Any:
        fields = {name: value for name, value in (parent or {}).items() if isinstance(value, str)}
        return self._propagate.extract(fields) if parent is not None else None

    def _end(self, span: Any, attributes: Attributes, end_time: int | None) -> None:
        span.set_attributes(attributes)
        if "error.type" in attributes:
            span.set_status(self._trace.StatusCode.ERROR)
        span.end(end_time)
