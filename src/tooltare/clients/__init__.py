"""All that is known of each agent client, in one folder per client.

A folder holds up to one module per aspect: `setup` (its MCP config and rules), `markers` (whose text is whose in a
request), `launch` (flags and variables), `transcripts` and `context` (instruction files, skills, agents, hooks). The
module of the same name in this package says what such a module must provide.
"""
