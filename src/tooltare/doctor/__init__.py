"""Finding waste, fixing it, and measuring the fix.

    visit (reads everything once) -> one exam per client -> checks -> findings -> fixing -> view

A check is a module of `checks/` with `find(exam)`, and a line in `checks/table.py`. It writes nothing.
"""
