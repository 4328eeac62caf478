"""JSON-RPC, the two eras of MCP, and their transports. This package knows nothing of tools, lanes or settings.

- An *era* is *legacy* (a session that opens with `initialize`) or *modern* (2026-07-28: each request stands alone).
- A *peer* is what a client says of itself. A *caller* is the client behind a request, which can be sent progress,
  logs and questions. A *question* is a server's request to a client: elicitation, sampling or roots.
- Towards clients, a `ClientSession` turns each request into an *exchange*, and hands it to a `Service`.
- Towards servers, a `Connection` sends requests over a *channel*: a child process, or HTTP.
"""
