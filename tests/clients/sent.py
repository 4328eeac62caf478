"""Requests with each client's structure and markers, and other prose."""

# A user's file that looks like several of the clients' own markers.
RULES = "Keep it short.\n\n## Memory\n- first: a list item\n\n# Environment\nToday's date is never needed.\n"
GUIDE = "Search before you read.\n\n## Limits\n\n- pages: at most ten\n"
SCHEMA = {"type": "object", "properties": {"query": {"type": "string", "description": "What to find"}}}
TASK = "Fix the build."


def _text(text, kind="text"):
    return {"type": kind, "text": text}


def _reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


CLAUDE_FILES = (
    "Codebase and user instructions are shown below. Follow them.\n\n"
    f"Contents of /home/u/.claude/CLAUDE.md (user's private global instructions for all projects):\n\n{RULES}\n"
    f"Contents of C:\\My (old) app\\CLAUDE.md (project instructions, checked into the codebase):\n\n{RULES}"
)
CLAUDE_NOTICES = [
    "SessionStart:startup hook success: branch is clean",
    "# Environment\nYou have been invoked in this place:\n - Platform: linux",
    "You are powered by a model.",
    "The following deferred tools are now available via ToolSearch. Load them first:\n"
    "WebFetch\nmcp__my_notes__find_note\nmcp__claude_ai_Chat__post",
    "Available agent types for the Agent tool:\n- Explore: Looks.\n- Code Reviewer: Reads diffs.\n\nUse several.",
    f"# MCP Server Instructions\n\nThey say how to use their tools and resources:\n\n"
    f"## my_notes\n{GUIDE}\n## claude.ai Chat\nBe kind.",
    "The following skills are available for use with the Skill tool:\n\n"
    "- deploy: Ships it.\nOnly on weekdays.\n\nNever at night.\n- kit:lint: Lints.\n- quiet",
    "Today's date is 2027-01-02.",
]


def claude(layout="system message", notices=CLAUDE_NOTICES):
    blocks = [_reminder(CLAUDE_FILES), TASK]
    messages = [{"role": "user", "content": [*map(_text, blocks)]}, {"role": "system", "content": "\n\n".join(notices)}]
    if layout == "reminders":
        messages = [{"role": "user", "content": [*map(_text, [*map(_reminder, notices), *blocks])]}]
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 32000,
        "system": [
            _text("x-anthropic-billing-header: cc_version=2.1.0.abc;"),
            _text("You are Claude Code, a program."),
            _text("# Harness\nWork with care."),
        ],
        "tools": [
            {"name": "Bash", "description": "Runs a command.", "input_schema": SCHEMA},
            {"name": "Agent", "description": "Available agent types are below.\n- note: none", "input_schema": SCHEMA},
            {"name": "mcp__web-docs__search", "description": "Searches.", "input_schema": SCHEMA},
        ],
        "messages": messages,
    }


def codex():
    declared = "### `{0}`\nDoes it.\n\n```ts\ndeclare const tools: {{ {0}(args: {{}}): Promise<unknown>; }};\n```\n\n"
    exec_text = f"Runs code.\n\n{declared.format('clock__now')}## mcp__web_docs\n{GUIDE}\n"
    exec_text += declared.format("mcp__web_docs__search")
    namespaces = [
        {
            "type": "namespace",
            "name": "functions",
            "tools": [{"type": "custom", "name": "exec", "description": exec_text}],
        },
        {
            "type": "namespace",
            "name": "mcp__chat",
            "description": "Be kind.",
            "tools": [{"type": "function", "name": "post", "parameters": SCHEMA}],
        },
    ]
    developer = [
        "You are Codex, a program.",
        "<skills_instructions>\n### Skill roots\n- `r0` = `/s`\n"
        "### Available skills\n- deploy: (file: r0/deploy/SKILL.md)\n"
        "### How to use skills\n- Discovery: look above.\n</skills_instructions>",
        "<permissions instructions>\nRead only.\n</permissions instructions>",
        "<tools>\nDeferred tool namespaces:\n- goals: Goals.\n- mcp__my_notes: Search before you read.\n</tools>",
    ]
    user = [
        f"# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\n{RULES}\n"
        f"--- project-doc ---\n\n{RULES}\n</INSTRUCTIONS>",
        "<environment_context>\n  <cwd>/app</cwd>\n</environment_context>",
        TASK,
    ]
    return {
        "model": "gpt-5",
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": namespaces},
            {"type": "message", "role": "developer", "content": [_text(text, "input_text") for text in developer]},
            {"type": "message", "role": "user", "content": [_text(text, "input_text") for text in user]},
        ],
    }


def _listed(tag, name):
    entry = f"  <{tag}>\n    <name>{name}</name>\n    <description>Does it.</description>\n  </{tag}>"
    return f"<available_{tag}s>\n{entry}\n</available_{tag}s>"


def opencode():
    system = (
        "You are opencode, a program.\n\nYou are powered by the model named m.\n"
        "Here is some useful information about the environment you are running in:\n<env>\n  Platform: linux\n</env>\n"
        f"Instructions from: /home/u/AGENTS.md\n{RULES}\nInstructions from: /app/AGENTS.md\n{RULES}\n"
        f'<mcp_instructions>\n  <server name="web_docs">\n{GUIDE}  </server>\n</mcp_instructions>\n'
        f"Skills provide specialized help.\n{_listed('skill', 'deploy')}"
    )
    tools = {
        "apply_patch": "Edits.",
        "task": "Delegates.\n\nAvailable agent types and their tools:\n- reviewer: Reads diffs.",
        "web_docs_search": "Searches.",
        "my_notes_find_note": "Finds.",
        "my_notes_add_note": "Adds.",
    }
    return {
        "model": "qwen3-coder",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": TASK}],
        "tools": [
            {"type": "function", "function": {"name": name, "description": text, "parameters": SCHEMA}}
            for name, text in tools.items()
        ],
    }


def gemini_file(path):
    return f"--- Context from: {path} ---\n{RULES}--- End of Context from: {path} ---"


def gemini(agents=None):
    system = (
        f"You are Gemini CLI, a program.\n\n# Available Sub-Agents\n\n{agents or _listed('subagent', 'reviewer')}\n\n"
        f"For example:\n- A helper -> Helps.\n\n# Available Agent Skills\n\n{_listed('skill', 'deploy')}\n\n"
        f"# Workflows\nWork with care.\n\n# Contextual Instructions (GEMINI.md)\n<loaded_context>\n"
        f"{gemini_file('/home/u/GEMINI.md')}\n</loaded_context>"
    )
    session = (
        "<session_context>\nThis is the Gemini CLI.\n- **Directory Structure:**\n\n/app/\n\n<loaded_context>\n"
        f"{gemini_file('/app/GEMINI.md')}\n\nThe following are instructions provided by the tool server 'web_docs':\n"
        f"---[start of server instructions]---\n{GUIDE}---[end of server instructions]---\n"
        "</loaded_context>\n</session_context>"
    )
    names = ["read_file", "mcp_web_docs_search", "mcp_my_notes_find_note", "mcp_my_notes_add_note"]
    return {
        "systemInstruction": {"parts": [{"text": system}]},
        "contents": [{"role": "user", "parts": [{"text": session}, {"text": TASK}]}],
        "tools": [{"functionDeclarations": [{"name": name, "parametersJsonSchema": SCHEMA} for name in names]}],
    }
