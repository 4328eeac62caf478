"""The MCP wing: client -> gateway -> gate -> upstream server.

- A *gateway* serves one lane of one owner's servers, either as four search-and-call tools or directly.
- Its *scope* is what the settings put in it. Its *registry* holds the tools that those servers list now.
- The *gate* is the only path to a tool. Calls from a model, a script and a shell all pass it.
- An *owner* is whoever holds one access token. Owners share no server process, stored result or placeholder.
- A server's *alias* is its name as the model writes it, which is a Python identifier.
- The *runtime* is what all the gateways in a process share: servers, search, the sandbox and the log.
- A *service* is a gateway as one MCP client sees it, over stdio or HTTP.
- A *saved script* is a function in a file of the user's, offered as a tool of the server `saved`.
- *Learning* keeps the shapes of results and the tools in use. A *briefing* is what that adds to a search answer.
- A *trial* is one run of a task under `tooltare eval`. Its *guard* logs calls and holds back writes.
"""
