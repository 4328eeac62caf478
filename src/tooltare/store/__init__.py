"""The store: one owner-only SQLite file, and its migrations.

It holds the gateway's **log** (`calls`), which has a row for each call, search and script, and the **recordings** of
the proxy (`turns`), which have a row for each request to a model. `trust` keeps the projects that the user trusts.
The **state** (`state`) is apart from that file: values by key, such as stored results, in files or on Redis.
"""
