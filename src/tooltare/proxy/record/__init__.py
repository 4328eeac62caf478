"""Recording: a proxy relays bytes, and a second process itemises copies of them.

    client <-> proxy <-> upstream
                 \\-> exchange -> clerk -> (pipe) -> worker -> ledger -> store

Tokenizers hold the interpreter's lock for up to a second, so a thread would stall every open stream.
"""
