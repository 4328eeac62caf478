"""Runs a model's script in WebAssembly. The script can reach nothing but tools, and those only through the gate.

The `Sandbox` keeps *worker* processes. A worker holds the *engine* (CPython in WebAssembly) and starts a fresh
interpreter for each script. The *guest* is our code inside that interpreter. A script's *ceiling* is the highest risk
class that it may call.
"""
