"""Stand-ins for local model servers, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(routes):
    """`routes` gives each path a reply, or a function of the request's body. Yields the URL and the paths asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self, body=None):
            asked.append(self.path)
            route = routes.get(self.path)
            data = json.dumps(route(body) if callable(route) else route).encode()
            self.send_response(404 if route is None else 200)
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def do_POST(self):
            self.do_GET(json.loads(self.rfile.read(int(self.headers["content-length"]))))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", asked
        server.shutdown()


def template(body):
    """A chat template that writes tools as indented JSON, which our assumed rendering does not."""
    lines = ["You are a helpful model, made by nobody in particular."]
    if body.get("tools"):
        lines += ["These are your tools, and you may call any:", *(json.dumps(t, indent=4) for t in body["tools"])]
    for message in body["messages"]:
        lines += [f"start of {message['role']}", message["content"]]
        lines += [f"call {c['function']['name']}{c['function']['arguments']}" for c in message.get("tool_calls", ())]
        lines += ["end"]
    return "\n".join([*lines, "start of assistant"])


def llama_cpp(tokenize, window=8192):
    return {
        "/props": {"default_generation_settings": {"n_ctx": window}},
        "/tokenize": lambda body: {"tokens": tokenize(body["content"])},
        "/apply-template": lambda body: {"prompt": template(body)},
    }
