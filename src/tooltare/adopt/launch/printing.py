"""A launch as text, with anything that may be a credential hidden."""

import json
import shlex

from tooltare.adopt.secrets import hidden
from tooltare.clients.launch.draft import Launch


def described(launch: Launch) -> str:
    """The command as a POSIX shell would take it, then the temporary files that it refers to, as comments."""
    variables = [f"{name}={shlex.quote(_value(value))}" for name, value in launch.variables.items()]
    lines = [" \\\n  ".join([*variables, shlex.join(launch.command)])]
    for path, document in launch.files.items():
        lines += ["", f"# {path} (temporary)"]
        lines += [f"#   {key}: {json.dumps(value, ensure_ascii=False)}" for key, value in hidden(document).items()]
    return "\n".join(lines)


def _value(text: str) -> str:
    """A variable that holds settings holds the user's own too."""
    return json.dumps(hidden(json.loads(text)), separators=(",", ":")) if text.startswith("{") else text
