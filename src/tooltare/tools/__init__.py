"""Tools as the model sees them: names, risk, signatures and search.

A *listing* is one server's `tools/list` reply. A *tool* is one entry of it, with an id (`server.tool`) and a *risk*
class. A *catalog* is a fixed set of tools. A *shape* is a JSON Schema read as a type, a *signature* is a tool's
parameters on one line, and an *outline* is a type inferred from JSON data. *Rules* are the user's name patterns.
"""
