"""Gemini CLI's servers, extensions, policies and hooks."""

import os
import sys
from pathlib import Path

from tooltare.clients.config.model import BARE, BRACES, PERCENT, ConfigFormat, ConfigSource, Effect, Hook, passing
from tooltare.clients.config.reader import ConfigReader, add_hooks
from tooltare.clients.folders import from_variable, machine_wide
from tooltare.errors import TooltareError
from tooltare.jsondata import JsonObject, object_at, objects_at, strings_at, value_at


def _reshape(raw: JsonObject) -> JsonObject:
    if raw.get("authProviderType") not in (None, "dynamic_discovery"):
        raise TooltareError("the client signs in to it with Google credentials")
    return raw


FORMAT = ConfigFormat(
    syntax=(BRACES, BARE, r"\$\{(/)\}", *([PERCENT] if sys.platform == "win32" else [])),
    tool_prefix="mcp_{}_",
    forbidden=r"[^A-Za-z0-9_.:-]",
    gated=True,
    starts_in_project=True,
    output_cut=40_000,
    withholds="(?i).*(?:TOKEN|SECRET|PASSWORD|KEY|AUTH|CREDENTIAL)",
    timeout_keys=("timeout",),
    reshape=_reshape,
    write=passing("${{{}}}"),
)
_CONDITIONS = ("argsPattern", "toolAnnotations", "modes", "interactive", "subagent")


def home() -> Path:
    return from_variable("GEMINI_CLI_HOME", Path.home()) / ".gemini"


def user_file() -> Path:
    return home() / "settings.json"


def managed_folder() -> Path:
    return machine_wide(linux="gemini-cli", macos="GeminiCli", windows="gemini-cli")


def read_files(reader: ConfigReader) -> None:
    system = managed_folder()
    levels = reader.document(from_variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH", home() / "trustedFolders.json"))
    reader.projects = [Path(key) for key in levels]
    unchecked = value_at(reader.document(user_file()), "security", "folderTrust", "enabled") is False
    reader.accepted = unchecked or _trusted(reader.folder, levels)
    reader.folders = [folder for folder in reader.folders if folder == reader.folder]  # it doesn't look upwards
    for manifest in sorted(home().glob("extensions/*/gemini-extension.json")):
        _read_extension(reader, manifest)
    defaults = from_variable("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", system / "system-defaults.json")
    read_source(reader, reader.source(defaults, "managed"))
    read_source(reader, reader.source(user_file()))
    for source in reader.in_project(".gemini/settings.json", approved=lambda _: reader.accepted):
        read_source(reader, source)
    read_source(
        reader, reader.source(from_variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH", system / "settings.json"), "managed")
    )
    extra = strings_at(reader.settings, "policyPaths") + strings_at(reader.settings, "adminPolicyPaths")
    for place in (home() / "policies", system / "policies", *(Path(path).expanduser() for path in extra)):
        read_policies(reader, place)
    switches = reader.document(home() / "mcp-server-enablement.json")
    reader.amend(lambda entry: value_at(switches, entry.name.lower(), "enabled") is False, enabled=False)


def read_source(reader: ConfigReader, source: ConfigSource) -> None:
    document, file = source.document, source.file
    reader.add_settings(source)
    reader.add_servers(source)
    add_hooks(reader, source, object_at(document, "hooks"), plain_is_exact=False)
    for keys in (("tools", "discoveryCommand"), ("mcp", "serverCommand")):
        for command in strings_at(document, *keys):
            reader.hooks.append(Hook(keys[1], "", command, file, source.scope, source.approved, {keys[1]: command}))
    for name in strings_at(document, "tools", "exclude") + strings_at(document, "excludeTools"):
        reader.add_rule("deny", name, file, _uncut(name))
    for name in strings_at(document, "tools", "confirmationRequired"):
        reader.add_rule("ask", name, file, _uncut(name))
    excluded, allowed = strings_at(document, "mcp", "excluded"), strings_at(document, "mcp", "allowed")
    for name in excluded:
        reader.add_rule("deny", f"mcp.excluded: {name}", file, reader.every_tool(name))
    if allowed:
        reader.add_rule("deny", "mcp.allowed", file, "mcp_*", unless=map(reader.every_tool, allowed))
    if source.approved:
        reader.amend(lambda entry: entry.name in excluded or bool(allowed and entry.name not in allowed), enabled=False)


def read_policies(reader: ConfigReader, place: Path) -> None:
    """One tier's policies, from a file or a folder. Within a tier the highest priority wins."""
    files = [place] if place.suffix == ".toml" else sorted(place.glob("*.toml"))
    rules = [(file, rule) for file in files for rule in objects_at(reader.document(file), "rule")]
    for file, rule in rules:
        if rule.get("decision") == "allow" or "commandPrefix" in rule or "commandRegex" in rule:
            continue
        effect: Effect = "conditional" if _conditional(rule) else "deny" if rule.get("decision") == "deny" else "ask"
        above = (other for _, other in rules if _priority(other) > _priority(rule) and not _conditional(other))
        unless = [glob for other in above if other.get("decision") != "deny" for glob in _globs(other)]
        reader.add_rule(effect, ", ".join(_globs(rule)), file, *_globs(rule), unless=unless)


def _conditional(rule: JsonObject) -> bool:
    return any(rule.get(key) not in (None, []) for key in (*_CONDITIONS, "commandPrefix", "commandRegex"))


def _priority(rule: JsonObject) -> float:
    priority = rule.get("priority")
    return priority if isinstance(priority, int | float) else 0


def _globs(rule: JsonObject) -> list[str]:
    tools = [_uncut(name) for name in strings_at(rule, "toolName")] or ["*"]
    prefixes = ["mcp_*_" if name == "*" else FORMAT.prefix(name) for name in strings_at(rule, "mcpName")]
    return [prefix + tool for prefix in prefixes or [""] for tool in tools]


def _uncut(name: str) -> str:
    """Gemini CLI cuts the middle out of a long name."""
    return name.replace("...", "*")


def _trusted(folder: Path, levels: JsonObject) -> bool:
    if os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    for key in sorted(levels, key=len, reverse=True):
        if folder.is_relative_to(Path(key).parent if levels[key] == "TRUST_PARENT" else key):
            return levels[key] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def _read_extension(reader: ConfigReader, manifest: Path) -> None:
    root = manifest.parent
    switches = reader.document(root.parent / "extension-enablement.json")
    scopes = [s for s in strings_at(switches, root.name, "overrides") if reader.folder.is_relative_to(s.strip("!*"))]
    if scopes and scopes[-1].startswith("!"):
        return
    reader.plugins[root.name] = root
    known = {"extensionPath": str(root), "workspacePath": str(reader.folder)}
    reader.add_servers(reader.source(manifest, "plugin"), known=known)
    hooks = reader.source(root / "hooks/hooks.json", "plugin")
    add_hooks(reader, hooks, object_at(hooks.document, "hooks"), plain_is_exact=False)
    read_policies(reader, root / "policies")
