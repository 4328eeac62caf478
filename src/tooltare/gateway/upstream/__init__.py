"""Starting, watching, restarting and stopping the user's MCP servers.

- An *upstream* is one configured server. A *pool* holds the upstreams of one owner.
- A *server session* is one run of a server, from its start to its end, over one connection.
- A *manifest* is what a server offers: its capabilities and lists. A copy is cached on disk.
- A *probe* starts a server only to list it, outside any gateway.
"""
