"""What MCP servers and lanes cost, found by starting the servers and pricing the tools that they list.

The *inventory* is every server to start, each once. A *source* is a client, or `tooltare.toml`, that has some of them.
The *audit* bills the inventory by tool, by server and by client. A *situation* is what the advisor is told about one
client, so that it can choose the next steps.
"""
