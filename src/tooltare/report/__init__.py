"""Views of bills, audits and past sessions. They choose words and order, and compute no figure of their own.

`bill`, `audit` and `summary` each build a **page** (`view.Page`): sentences, **sections** with a table each, and
pictures. `html` draws a page as one self-contained file, and `terminal` prints its sentences and tables.
"""
