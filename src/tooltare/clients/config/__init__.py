"""Reading a client's config files.

- A *source* is one document, and its *scope* says whose it is: the user's, a project's, a plugin's...
- An *entry* is one server in one source.
- A *rule* is something that the client does when a tool's name matches: deny it, ask, or run a hook.
- A rule *protects* a server if the rule would stop working once that server was behind the gateway.
"""
