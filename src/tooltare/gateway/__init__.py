"""The four tools, direct mode, and the gate: the only path to a tool."""
