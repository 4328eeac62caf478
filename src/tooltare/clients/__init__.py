"""All that tooltare knows of each agent client. No code outside this package branches on a client's name.

- A *client* is the program that runs the agent. Each has one subclass of `base.Client`, which `registry` loads on
  demand. A *terminal client* is one that tooltare can also start, and whose requests and transcripts it reads.
- A client's *config* is its servers, rules and hooks, as seen from one folder (`config/`).
- Its *prompt sources* are the instruction files, skills, agents and built-in tools that it adds (`context`).
- Its *markers* are the patterns that show which source each part of a request came from (`markers`).
- A *launch* is the command line, variables and temporary files that start it in a changed way (`launch/`).

A small client is one file. A terminal client is a package: `__init__` holds the class and reads its config,
and imports `prompt`, `launch` and `transcripts` when they are needed.
"""
