"""Loading tooltare's settings, and the rules that relate them to the clients' own configs.

*Settings* are what `tooltare.toml` says. An *entry* is one server in one client's file. A project's file is *trusted*
once the user or their client has approved its present content. The *guard* works out what a gateway that is installed
in a client must refuse, so that the client's own rules still hold.
"""
