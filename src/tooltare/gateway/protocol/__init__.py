"""JSON-RPC, the two MCP eras and their transports. Knows nothing of tooltare."""
