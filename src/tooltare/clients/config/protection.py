"""Which of a client's rules name a server.

Ask rules and hooks match tool names, and go silent when a tool moves behind a gateway, so they keep a server on its
own entry. Denies can move with it, as patterns of tooltare's.
"""

import re
from collections.abc import Collection, Iterable

from tooltare.clients.config.globs import after_prefix, matches
from tooltare.clients.config.model import ClientConfig, ConfigFormat, Rule, ServerEntry
from tooltare.jsondata import strings_at
from tooltare.tools.names import RESERVED_SERVER


def protecting_rule(config: ClientConfig, server: str, tools: Collection[str] | None = None) -> Rule | None:
    """The first rule that keeps a server on its own entry. Without its `tools`, any that could match one does."""
    spelled = None if tools is None else [config.format.spell_name(tool) for tool in tools]
    for rule in silenced_by_gateway(config):
        globs = _matched(rule, server, config.format)
        if globs and (spelled is None or _names_server(rule, server, config.format)):
            return rule
        if any(matches(glob, tool) for glob in globs for tool in spelled or ()):
            return rule
    return None


def silenced_by_gateway(config: ClientConfig) -> list[Rule]:
    """The rules that stop working behind the gateway. A rule for all tools still applies to the gateway's own."""

    def follows(rule: Rule) -> bool:
        everything = _tool_globs(rule.globs, RESERVED_SERVER, config.format) == ["*"]
        return everything and rule.exact and rule.effect != "conditional"

    return [rule for rule in config.rules if rule.effect != "deny" and not follows(rule)]


def called_by_hook(config: ClientConfig, server: str) -> bool:
    """Such a hook fails without a word when its server is not there."""
    called = (name for hook in config.hooks for name in strings_at(hook.raw, "server"))
    return config.format.spell_name(server) in map(config.format.spell_name, called)


def denied(config: ClientConfig, entry: ServerEntry, name: str | None = None) -> list[list[str]]:
    """An entry's filters and the client's deny rules, each as a list of patterns that call the server `name`."""
    name = name or entry.name
    lists = [[f"{name}.{tool}" for tool in entry.without]]
    if entry.only is not None:
        lists.append([f"{name}.*", *(f"!{name}.{tool}" for tool in entry.only)])
    return lists + [patterns(rule, entry.name, name, config.format) for rule in config.rules if rule.effect == "deny"]


def patterns(rule: Rule, server: str, name: str, format: ConfigFormat) -> list[str]:
    """What a rule matches of the client's `server`, as patterns for the same server under `name`."""
    globs, exceptions = _matched(rule, server, format), _tool_globs(rule.unless, server, format)
    if not globs or "*" in exceptions:
        return []
    return [*(f"{name}.{_either_spelling(glob)}" for glob in globs), *(f"!{name}.{glob}" for glob in exceptions)]


def blocking_gateway(config: ClientConfig) -> Rule | None:
    """A deny that would take in the gateway's own tools."""
    denies = (rule for rule in config.rules if rule.effect == "deny")
    ours = RESERVED_SERVER
    return next((rule for rule in denies if patterns(rule, ours, ours, config.format) == [f"{ours}.*"]), None)


def _matched(rule: Rule, server: str, format: ConfigFormat) -> list[str]:
    """Globs for the tools of a server that a rule matches."""
    return list(rule.globs) if rule.bare else _tool_globs(rule.globs, server, format)


def _tool_globs(globs: Iterable[str], server: str, format: ConfigFormat) -> list[str]:
    # A rest that spells out the client's prefix again is about some other server.
    marker = format.tool_prefix.partition("{")[0]
    rests = (rest for glob in globs for rest in after_prefix(glob, format.prefix(server)))
    found = list(dict.fromkeys(rest for rest in rests if not (marker and rest.startswith(f"*{marker}"))))
    return ["*"] if "*" in found else found


def _names_server(rule: Rule, server: str, format: ConfigFormat) -> bool:
    """Whether it spells out the server, and so also covers tools that the server doesn't list today."""
    return any(glob.lstrip("*").startswith(format.prefix(server)) for glob in rule.globs)


def _either_spelling(glob: str) -> str:
    """A client may have turned some of a name's characters into `_`. Patterns match when none or all of them are."""
    return re.sub(r"[^\w*?]", "_", glob) if "_" in glob else glob
