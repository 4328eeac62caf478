"""Weighing one request.

- A **`Bill`** gives every token of a request to one category and one source, such as a server or a file.
- A **`Part`** is one stretch of the prompt, and an **`Item`** is the sum of the parts that belong to one thing.
- The **base** is all that comes before the conversation: tools, instructions and the client's own text.
- A **`Budget`** is what the base leaves of the context window.
"""
