"""Servers that are reached by URL.

    channel -> modern | legacy | old_sse -> endpoint -> route -> the network
                                                +-> credentials -> oauth (the SDK, imported only for a login)

No error or log line from here holds a header's value, a token, or any part of a URL but its origin.
"""
