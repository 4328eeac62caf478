"""`tooltare eval`: does the agent still do its job after a cut?

A *task* is a prompt, and what must hold when the agent has finished. A *variant* is one way to give the agent its
tools: `none`, `fit`, `gateway` or `lane:NAME`. The first variant is the *baseline*. A *trial* is one run of one task
under one variant, by an *agent*: a real client (`client_agent.py`) or a loop of our own (`loop_agent.py`).

Two things watch a trial. The *guard* (`gateway/trial.py`) stands before the MCP servers, logs their calls and holds
back writes. The *monitor* stands in the proxy, counts turns and tokens, and stops a write that no guard would catch.
"""
