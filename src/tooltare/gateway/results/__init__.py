"""Shortens, stores, reads back and masks what tools return. `Results` is the entry point.

A large result is *stored* under a *handle*, and the model gets a *notice* with a preview. A result's *parts* are its
text and its structured content. *Masking* replaces private values with *placeholders*, which the *vault* maps back to
the values. An *owner* is one access token, or the local user.
"""
