"""The home and project of a developer who has used an agent for a few weeks, with one fault of each kind."""

import json
import os
import sys
from pathlib import Path

from tests.history.transcripts import ago

SERVER = Path(__file__).with_name("server.py")
SLOW_HOOK = "sleep 1.2; echo checked"
SESSIONS = 12

CONVENTIONS = """\
## Conventions

- Keep handlers thin: parse the request, call one service function, and shape the response.
- Money is an integer number of cents everywhere, and is formatted only in the templates.
- A migration is never edited once it has been merged; write another one that corrects it.
- Log with the request's logger, so that every line carries the order and the customer.
"""
REVIEWS = "Before you ask for a review, run the tests and the linter, read your own diff, and say what you {}.\n"
LOCAL_NOTES = "My database runs on port 5544, and the test payment keys are in the password store.\n"
FOLDERS = ("api", "cart", "catalog", "checkout", "emails", "jobs", "orders", "payments", "search", "users")
DEPENDENCIES = ("express", "zod", "pg", "pino", "stripe", "bullmq", "nodemailer", "vitest")
SCRIPTS = ("dev", "build", "start", "lint", "format", "migrate", "seed")
RELEASE = (
    "Check that the main branch is green and that no migration is waiting for its review.",
    "Raise the version in package.json, and move the unreleased notes under that version.",
    "Build the image with the version as its tag, and push it to the company's registry.",
    "Deploy the image to staging, and wait until every pod has passed its readiness check.",
    "Place one order on staging with the test card, and refund it from the back office.",
    "Announce the release in the operations channel, with a link to the release notes.",
    "Deploy to production one region at a time, and watch the error rate for ten minutes.",
    "Tag the commit, push the tag, and close the milestone with a short summary of it.",
    "If anything fails, roll back to the image before, and open an incident straight away.",
)
TRACKER = [f"{verb}_{noun}" for noun in ("issue", "label", "sprint", "comment") for verb in ("get", "create", "close")]
SKILLS = {
    "db-migration": "Write and check a database migration. Use when a table or an index has to change.",
    "ship": "Open a pull request for the current branch with a summary, a test plan and the right reviewers.",
    "slide-deck": "Turn an outline into a slide deck with speaker notes. Use when asked for a talk or a pitch.",
    "api-design": "Design an HTTP endpoint. "
    + " ".join(f"Use it when the {folder} module gains a route, a field or an error code." for folder in FOLDERS),
}
AGENTS = {
    "reviewer": "Reviews a diff for bugs and missing tests. Use it before a pull request is opened.",
    "translator": "Translates the shop's emails and product pages, keeping placeholders and tone as they are.",
}
# Each check, with the subject of its planted fault.
FAULTS = {
    "unused-server": "wiki",
    "unused-tools": "tracker",
    "unused-builtin": "Workflow",
    "unused-skill": "slide-deck",
    "unused-agent": "translator",
    "unused-plugin": "charts@market",
    "user-only-skill": "ship",
    "long-description": "api-design",
    "broken-server": "legacy",
    "slow-server": "wiki",
    "duplicate-server": "shop-db",
    "similar-tools": "tracker and wiki",
    "failing-tool": "tracker.sync_issue",
    "heavy-schema": "wiki",
    "no-annotations": "wiki",
    "deferral-off": "tool search",
    "duplicate-text": "CLAUDE.local.md",
    "similar-text": "CLAUDE.md",
    "long-file": ".claude/rules/errors.md",
    "long-procedure": "CLAUDE.md: Releasing",
    "derivable-text": "CLAUDE.md: directory tree",
    "early-read": "docs/architecture.md",
    "slow-hook": SLOW_HOOK,
    "cache-break": "system prompt or tools",
    "heavy-results": "orders.export_orders",
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2) + "\n").encode())
    return path


def tool(name, description=None, *, annotated=True, **schema):
    verb, _, noun = name.partition("_")
    fields = {
        f"{noun}_{part}": {"type": "string", "description": f"The {part} of the {noun} to {verb}."}
        for part in ("id", "owner", "label")
    }
    return {
        "name": name,
        "description": description or f"{verb.title()} one {noun}, and return it with its history and its links.",
        "inputSchema": {"type": "object", "properties": fields, **schema},
        **({"annotations": {"readOnlyHint": True}} if annotated else {}),
    }


def server(folder, name, tools, *more, instructions=""):
    card = write(folder / f"servers/{name}.json", {"tools": tools, "instructions": instructions})
    return {"command": sys.executable, "args": ["-S", str(SERVER), str(card), *more]}


def headed(name, description, *more):
    return "\n".join(["---", f"name: {name}", f"description: {description}", *more, "---", "", "Do it with care.\n"])


def servers(home, *, delay=0):
    search = "Search the text of every record that you may read, and return the best twenty matches with excerpts."
    tracker = [*map(tool, [*TRACKER, "sync_issue", "switch_workspace"]), tool("search_text", search)]
    shapes = {f"Block{n}": tool(f"edit_block{n}")["inputSchema"] for n in range(3)}
    wiki = [tool(f"{verb}_page", annotated=False, **{"$defs": shapes}) for verb in ("read", "draft", "move", "archive")]
    wiki.append(tool("search_text", search.replace("record", "page"), annotated=False))
    orders = server(home, "orders", [tool("export_orders"), tool("find_customer")])
    about = "Pages are trees of blocks. Read a page before you change it, and never move one between spaces."
    return {
        "tracker": server(home, "tracker", tracker),
        "orders": orders,
        "shop-db": orders,
        "wiki": server(home, "wiki", wiki, str(delay), instructions=about),
        "legacy": {"command": str(home / "bin/removed-long-ago"), "args": []},
    }


def instructions():
    tree = "".join(f"├── {folder}/\n│   └── index.ts\n" for folder in FOLDERS)
    return "\n".join(
        [
            "# Shop\n\nThe order service of a small web shop. Read docs/architecture.md first.\n",
            CONVENTIONS,
            f"## Reviews\n\n{REVIEWS.format('could not check')}",
            f"## Layout\n\n```\nsrc/\n{tree}```\n",
            "## Dependencies\n\n" + "".join(f"- {name} 4.2\n" for name in DEPENDENCIES),
            "## Scripts\n\n" + "".join(f"- `npm run {name}`\n" for name in SCRIPTS),
            "## Releasing\n\n" + "".join(f"{n}. {step}\n" for n, step in enumerate(RELEASE, 1)),
        ]
    )


def repository(project, instruction_file):
    manifest = {"dependencies": dict.fromkeys(DEPENDENCIES, "^4.2.0"), "scripts": dict.fromkeys(SCRIPTS, "true")}
    write(project / "package.json", manifest)
    write(project / ".gitignore", "*.local.*\n")
    write(project / instruction_file, instructions())
    parts = (f"The {name} module owns its tables, and other modules reach it only by events.\n" for name in FOLDERS * 3)
    write(project / "docs/architecture.md", "# Architecture\n\n" + "".join(parts))


def plant(home, project, *, deferral=False, delay=0):
    """Claude Code's files. With `deferral`, the one fault that outweighs all others is left out."""
    claude = home / ".claude"
    repository(project, "CLAUDE.md")
    write(project / "CLAUDE.local.md", f"# My notes\n\n{LOCAL_NOTES}\n{CONVENTIONS}")
    write(project / ".claude/rules/errors.md", "# Errors\n\n" + "".join(f"- E{n}: retry\n" for n in range(210)))
    write(claude / "CLAUDE.md", f"# Everywhere\n\n{REVIEWS.format('did not check')}")
    for name, description in SKILLS.items():
        write(claude / f"skills/{name}/SKILL.md", headed(name, description))
    for name, description in AGENTS.items():
        write(claude / f"agents/{name}.md", headed(name, description))
    market = claude / "plugins/marketplaces/market"
    write(market / "charts/.claude-plugin/plugin.json", {"name": "charts"})
    for name in ("bar-chart", "heat-map"):
        said = f"Draw a {name} from a CSV file, with labelled axes and a legend. Use when asked to plot figures."
        write(market / f"charts/skills/{name}/SKILL.md", headed(name, said))
    listing = {"name": "market", "owner": {"name": "shop"}, "plugins": [{"name": "charts", "source": "./charts"}]}
    write(market / ".claude-plugin/marketplace.json", listing)
    known = {"source": {"source": "directory", "path": str(market)}, "installLocation": str(market)}
    write(claude / "plugins/known_marketplaces.json", {"market": known | {"lastUpdated": "2026-01-01T00:00:00Z"}})
    installed = {"charts@market": [{"scope": "user", "installPath": str(market / "charts"), "version": "1"}]}
    write(claude / "plugins/installed_plugins.json", {"version": 2, "plugins": installed})
    settings = {
        "enabledPlugins": {"charts@market": True},
        "env": {} if deferral else {"ENABLE_TOOL_SEARCH": "false"},
        "hooks": {"PreToolUse": [{"matcher": "Read", "hooks": [{"type": "command", "command": SLOW_HOOK}]}]},
        "permissions": {"allow": ["mcp__tracker", "mcp__orders"], "deny": ["Bash(rm *)"]},
    }
    write(claude / "settings.json", settings)
    write(home / ".claude.json", {"mcpServers": servers(home, delay=delay)})


def work(project):
    """What the agent does in a usual session with Claude Code."""
    return [
        ("Read", {"file_path": str(project / "docs/architecture.md")}),
        ("mcp__tracker__get_issue", {}),
        ("mcp__tracker__sync_issue", {}),
        ("mcp__tracker__switch_workspace", {}),
        ("mcp__orders__export_orders", {}),
        ("mcp__orders__find_customer", {}),
        ("Skill", {"skill": "db-migration"}),
        ("Skill", {"skill": "api-design"}),
        ("Agent", {"subagent_type": "reviewer", "description": "Review", "prompt": "Review the diff."}),
    ]


def backdate(*folders, days=60):
    for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
        if path.suffix != ".jsonl" and not path.is_symlink():
            os.utime(path, (ago(days), ago(days)))


def snapshot(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}
