"""What an OTLP receiver gets from real `serve`, `record` and `fit` processes."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.gateway.client import Client, data, text, write_config
from tests.proxy.record.traffic import reply, request

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"
SERVER, CLIENT = 2, 3
AGENT = """
import json, os, sys, urllib.error, urllib.request
for body in json.loads(sys.argv[1]):
    asked = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode())
    asked.add_header("traceparent", sys.argv[2])
    try:
        urllib.request.urlopen(asked).read()
    except urllib.error.HTTPError as refusal:
        refusal.read()  # hanging up before the reason has come would end the request at the model too
"""


@contextmanager
def http_server(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = answer(server.seen[-1][1])
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def collector(monkeypatch):
    with http_server(lambda _: (200, b"")) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        yield server


def attributes(holder):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}


def spans(collector):
    batches = (ExportTraceServiceRequest.FromString(body) for path, body in collector.seen if path == "/v1/traces")
    return [
        span for batch in batches for one in batch.resource_spans for scope in one.scope_spans for span in scope.spans
    ]


def total(collector, name, **labels):
    """A metric's sum in the last export, over the points whose labels have these values."""
    last = ExportMetricsServiceRequest.FromString([body for path, body in collector.seen if path == "/v1/metrics"][-1])
    (metric,) = (metric for metric in last.resource_metrics[0].scope_metrics[0].metrics if metric.name == name)
    points = getattr(metric, metric.WhichOneof("data")).data_points
    chosen = (point for point in points if set(labels.values()) <= set(attributes(point).values()))
    return sum(point.sum if metric.HasField("histogram") else point.as_int for point in chosen)


def test_a_call_and_a_script_are_traced_through_to_the_server_with_the_logs_totals(collector, cli):
    client = Client(write_config())
    received = data(client.call("a.echo", _meta={"traceparent": TRACEPARENT}, note="private words"))["meta"]
    client.call("a.pad", mark="private", size=100_000)
    client.tool("call_tool_read", code="await a.state(); await a.state(); print('private')")
    client.call("a.reply", error={"code": 7, "message": "private"})
    client.tool("private_name")
    client.search("private query")
    client.close()

    served, sent = ([span for span in spans(collector) if span.kind == kind] for kind in (SERVER, CLIENT))
    call, script, echo = served[0], served[2], sent[0]
    assert (call.name, call.trace_id.hex(), call.parent_span_id.hex()) == (
        "tools/call call_tool_destructive",
        TRACE,
        PARENT,
    )
    assert (echo.name, echo.parent_span_id) == ("tools/call echo", call.span_id)
    assert received["traceparent"] == f"00-{TRACE}-{echo.span_id.hex()}-01"
    assert attributes(echo).items() >= {"mcp.method.name": "tools/call", "gen_ai.tool.name": "echo"}.items()
    assert attributes(script)["tooltare.kind"] == "script"
    assert [span.name for span in sent if span.parent_span_id == script.span_id] == ["tools/call state"] * 2
    assert (attributes(sent[-1])["error.type"], attributes(served[3])["error.type"]) == ("7", "tool_error")
    assert not [path for path, body in collector.seen if b"private" in body]

    rows = json.loads(cli("log", "--json").stdout)["calls"]
    assert total(collector, "tooltare.calls") == len(rows) == 7
    assert total(collector, "tooltare.calls", kind="call") == len(sent) == 5
    shown = sum(attributes(span).get("tooltare.shown_bytes", 0) for span in served)
    assert shown == sum(row["shown_bytes"] for row in rows)
    assert 24_000 < total(collector, "tooltare.tokens.held_back") < 25_000
    assert total(collector, "mcp.server.operation.duration") > total(collector, "mcp.client.operation.duration") > 0
    reported = json.loads(cli("report", "--json").stdout)["totals"]["reliability"]
    kinds = [attributes(span).get("tooltare.kind") for span in served]
    assert (reported["calls"], reported["searches"]) == (kinds.count("call") + kinds.count("script"), 1)
    assert reported["calls_in_scripts"] == len(sent) - kinds.count("call") == 2


@pytest.mark.parametrize("command", ["record", "fit"])
def test_the_spans_of_turns_have_the_totals_of_the_report(collector, cli, command):
    overflow = json.dumps({"error": {"message": "prompt is too long: 9000 tokens > 8000 maximum"}}).encode()
    bodies = [request(f"private {word}", model="qwen3") for word in ("one", "two", "overflow")]
    spare = {"description": "Forecast the weather. " * 40, "input_schema": {"type": "object"}}
    for body in bodies:
        body["tools"] = [*body["tools"], *(spare | {"name": f"mcp__sky__day{n}"} for n in range(30))]
    with http_server(lambda body: (400, overflow) if b"overflow" in body else (200, reply(fresh=9321))) as model:
        agent = (sys.executable, "-c", AGENT, json.dumps(bodies), TRACEPARENT)
        done = cli(command, "--upstream", model.url, "--", *agent)
    assert done.returncode == 0, done.stderr

    turns = spans(collector)
    assert [(span.name, span.parent_span_id.hex()) for span in turns] == [("chat qwen3", PARENT)] * 3
    assert [attributes(span).get("error.type") for span in turns] == [None, None, "overflow"]
    assert attributes(turns[0])["gen_ai.provider.name"] == "anthropic"
    assert not [path for path, body in collector.seen if b"private" in body]
    report = json.loads(cli("report", "--json").stdout)
    totals = report["totals"]
    for kind in ("input", "output"):
        in_spans = sum(attributes(span).get(f"gen_ai.usage.{kind}_tokens", 0) for span in turns)
        assert in_spans == total(collector, "gen_ai.client.token.usage", type=kind) == totals[f"{kind}_tokens"] > 0
    assert total(collector, "tooltare.tokens.base") == report["composition"][0]["tokens"]
    assert total(collector, "tooltare.overflows") == totals["reliability"]["overflowed_requests"] == 1
    if command == "fit":
        assert total(collector, "tooltare.tokens.held_back") == report["fit"]["net_tokens"] > 0


def test_a_collector_that_never_answers_holds_up_no_call_and_no_exit():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        env |= {"OTEL_EXPORTER_OTLP_TIMEOUT": "600", "OTEL_BSP_SCHEDULE_DELAY": "1", "OTEL_BSP_MAX_QUEUE_SIZE": "8"}
        client = Client(write_config(), env=env | {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"})
        assert [data(client.call("a.state")) for _ in range(50)] == list(range(1, 51))
        assert client.close() == 0
    assert client.stderr.count("OpenTelemetry:") <= 1


@pytest.mark.parametrize(
    "env", [{}, {"OTEL_SERVICE_NAME": "x"}, {"OTEL_TRACES_EXPORTER": "otlp", "OTEL_SDK_DISABLED": "true"}]
)
def test_nothing_is_imported_unless_the_variables_and_the_config_ask_for_it(env):
    command = [sys.executable, "-X", "importtime", "-m", "tooltare", "call", "a.echo", "--config", str(write_config())]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert (done.returncode, "tooltare.telemetry" in done.stderr) == (0, True)
    assert "opentelemetry" not in done.stderr
    assert "redis" not in done.stderr


def test_a_setting_that_cannot_be_used_costs_one_warning_and_no_call(collector):
    client = Client(write_config(), env={"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"})
    assert text(client.call("a.state")) == "1"
    client.close()
    assert ("'http/json' is not one of" in client.stderr, collector.seen) == (True, [])
