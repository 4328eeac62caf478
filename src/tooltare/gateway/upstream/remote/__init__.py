"""Servers that are reached by URL.

    channel -> transports -> endpoint -> address -> the network
                                +-> credentials -> oauth (the SDK, imported only for a login)

The *channel* picks a *transport* (modern, legacy or old SSE). The *endpoint* makes each HTTP request. A *login* is the
stored OAuth tokens of one server, which `tooltare login` gets from the user.

No error or log line from here holds a header's value, a token, or any part of a URL but its origin.
"""
