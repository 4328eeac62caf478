"""Rewriting a client's requests so that the model gets the few tools it needs, within its context window.

    request -> picking (which tools) -> window (what to clear) -> rewrite -> model
    client  <- apis (the reply, less the calls to our own tools) <-----------'

A *turn* is one request of the client and the reply that it gets. A tool that is not sent is *held back*. The model
has two *own tools*, `find_tools` and `read_cleared`, which the client never sees. When the model calls one, the turn
takes a *hidden round*: the call is answered here, and the model is asked again. A *piece* is a tool's result or a
call's arguments, which may be *cleared* to one line or *cut* to its head and tail. A *reminder* is a second try, for
an open model that ends its turn without a call that was asked for. A small model is first asked *questions* about
which of the *candidates* does each *step* of its task, and then gets *advice* on the call.

A conversation's *state* holds the decisions made so far. What is sent depends only on the request and that state, so
each request extends the last until a decision changes it. Nothing here sends a request: see `Turn`.
"""
