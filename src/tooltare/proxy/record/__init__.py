"""Recording: the relay passes bytes on, and a second process itemises copies of them.

    client <-> relay <-> model server
                 \\-> CapturedExchange -> WorkerClient -> (pipe) -> worker -> TurnWriter -> store

An **exchange** is one request with its reply. A **turn** is what is stored of an exchange with a model, and a
**thread** is one conversation of a session. The work is done in a process because tokenizers hold the interpreter's
lock for up to a second, which would stall every open stream.
"""
