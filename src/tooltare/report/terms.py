"""What the words in a page's tables and legends mean. A page explains each one under the part that uses it."""

from collections.abc import Iterable

from tooltare.report.view import Section, words

MEANINGS = {
    # The categories of a bill
    "System prompt": "the client's own instructions to the model",
    "Built-in tools": "the definitions of the client's own tools",
    "MCP tools": "the definitions of your MCP servers' tools",
    "Deferred listing": "the names of tools whose definitions load only when the model asks",
    "MCP instructions": "what servers tell the model about themselves",
    "Instruction files": "files such as CLAUDE.md and AGENTS.md",
    "Skills": "the list of skills, with a description of each",
    "Agents": "the list of subagents that the model may start",
    "Scaffolding": "the client's notices, the output of hooks, and the provider's framing",
    "Messages": "what you and the model said",
    "Tool results": "what tools gave back",
    "Unattributed": "the provider's total less the items counted here: reasoning, images and counting error",
    "Free": "the part of the window that is still empty",
    "Reserved for output": "kept empty for the model's reply",
    # The kinds of content
    "Base prompt": "what a request holds before the task: system prompt, tools, instructions and skills",
    "File reads": "files that were read, with a tool or with cat, sed and the like",
    "Search": "the results of grep, glob, ls and the like",
    "Shell output": "what other commands printed",
    "Web": "fetched pages and web searches",
    "MCP results": "what MCP servers gave back",
    "Subagents' results": "what subagents reported",
    "Tool inputs": "the arguments of calls, such as the text of an edit",
    "Other": "reasoning, images, the client's notices, other tools' results, and estimation error",
    # Columns
    "Input": "tokens sent, over all requests. What stays in the window is sent again with each",
    "Share": "its part of the whole",
    "Holds": "its largest parts",
    "Heaviest": "the files, programs or tools with the most input",
    "Size": "tokens, counted once, when it entered the window",
    "Results": "how many times it gave a result",
    "Read again": "reads of a file of which some part was in the window already",
    "Turns": "requests to the model",
    "First": "the tokens of the first request",
    "Peak": "the tokens of the largest request",
    "Of ceiling": "the peak as a share of the ceiling, which is the most that the model's window holds",
    "Largest": "the tokens of one result",
    "Basis": "counted by the model's tokenizer in a recording, or estimated at four bytes a token",
    "Paid": "its tokens times the turns that carried it",
    "What broke the prefix": "a cache supplies only the unchanged start of a request, which is its prefix",
    "Tokens lost": "those after the change, which had to be read again at the full price",
    "Cached": "input that the provider read from its cache, at a lower price",
    "Cost": "at list prices. A subscription or a discount is not known",
    "Rate": "of the calls whose outcome is known",
    "Window": "tokens in the request at the end of the mean session",
    "Input, all turns": "the same, added up over every request",
    "Sent in full": "every tool's whole definition in each request",
    "With the gateway": "the gateway's few tools in their place",
    "Net saving": "input tokens, less those of extra turns and those that the cache could no longer supply",
    "Of its input": "the net saving as a share of that client's input",
    "Extra requests": "the tokens of those that the cut would have forced, to find a tool or to read something again",
    "Lost cache": "the tokens that would have been read again at the full price, after a change of the prefix",
    "Rows": "lines of the file, or rows of the database",
    # Errors
    "Unknown tool": "the model named a tool that it did not have",
    "Bad arguments": "they did not match the tool's schema",
    "Refused": "a rule, a hook or the gateway stopped the call",
    "Server error": "the MCP server failed, or did not answer",
    "The tool's own": "the tool reported a failure, or a command exited with a code other than 0",
    "Left as text": "the model wrote a call in its reply, and its server did not parse it",
    # The lines of the gateway's saving
    "Tool list (standing)": "the client's own list of tools, less the gateway's, in every request",
    "Definitions not loaded": "those that a client which defers tools would have fetched",
    "Results kept out": "what shortening and scripts held back",
    "Searches": "the model's searches for tools through the gateway",
    "Scripts and their output": "the code that the model wrote, and what it printed",
    "Read-backs, rejected calls": "reading a shortened result, and calls that the gateway turned away",
    "Extra turns": "whole requests that only served the gateway",
    # Cuts
    "fit": "a proxy that sends only the tools that a task needs, and clears old results near the ceiling",
    "A lane": "a fixed choice of tools and skills, here those that these sessions used",
    "The doctor's fixes": "turning off what is never used, and splitting long instruction files",
    "An output limit": "the client's own setting that shortens long results",
    # The measures of a comparison
    "Base, median": "the base prompt of the middle session",
    "First request, median": "the first request of the middle session, with the task",
    "Peak, median": "the largest request of the middle session",
    "Cache hit rate": "the share of input that the provider read from its cache",
    "Error rate": "failed calls, of those whose outcome is known",
    "Overflows": "requests that were refused as too long, or silently cut",
    "Searches with no call": "searches that were followed by another search, or by nothing",
}


def meanings(terms: Iterable[str]) -> dict[str, str]:
    return {term: MEANINGS[term] for term in terms if term in MEANINGS}


def meanings_in(section: Section) -> dict[str, str]:
    """Of its headers, and of its cells in the columns that hold our words rather than a server's or a file's."""
    headers = [header.removeprefix(">") for header in section.headers]
    own = [at for at, header in enumerate(headers) if header in _OWN_WORDS]
    return meanings([*headers, *(words(row[at]) for row in section.rows for at in own)])


_OWN_WORDS = ("Category", "Kind", "Error", "Most often", "Cut", "Measure", "Saved (+) or added (-)")
