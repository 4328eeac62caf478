"""Taking a plugin's skills out of Claude Code's prompt for one session, while its hooks, agents and servers stay.

No setting does this: `skillOverrides` ignores plugins, and a deny rule leaves the skill listed. But `--plugin-dir`
replaces an installed plugin of the same name, so the session gets a copy in which those skills are marked as the
user's alone. The copy has another identity, so a plugin that may depend on its identity is not copied.
"""

import shutil
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from tooltare.clients.context import SkillOrAgent
from tooltare.clients.launch.base import ClientLaunchBuilder
from tooltare.documents import read_if_present
from tooltare.errors import TooltareError
from tooltare.files import read_text
from tooltare.jsondata import objects_at, value_at
from tooltare.markdown import with_front_matter_line

# The client is waiting while a plugin is copied.
MAX_FILES = 3000
MAX_BYTES = 50 * 2**20
# A plugin's stored options and its data folder are found by its identity.
_BY_IDENTITY = (b"CLAUDE_PLUGIN_DATA", b"CLAUDE_PLUGIN_OPTION", b"user_config", b"userConfig")
_COMPONENTS = ("hooks", "mcpServers", "lspServers", "agents", "skills", "commands")


def cut_plugin_skills(builder: ClientLaunchBuilder, names: Collection[str], plugins_folder: Path) -> None:
    sources = builder.client.prompt_sources(builder.config)
    cut = [item for item in sources.listed() if item.kind == "skill" and item.name in names and not item.hidden]
    for number, (plugin, root) in enumerate(builder.config.plugins.items()):
        if not (skills := [skill for skill in cut if skill.plugin == plugin]):
            continue
        copy = builder.scratch / "plugins" / str(number) / plugin.partition("@")[0]
        try:
            reason = _why_not_copied(builder, plugin, root, plugins_folder)
            if not reason:
                _copy(root, copy, skills, sources.user_only_key)
        except (OSError, TooltareError):
            reason = "its files can't be copied"
        if reason:
            builder.extend(("permissions", "deny"), [f"Skill({skill.name})" for skill in skills])
            builder.notes.append(f"The skills of {plugin} outside the lane are refused, but still listed: {reason}.")
        else:
            builder.flags.prepend(f"--plugin-dir={copy}")
            builder.stand_ins[str(copy)] = str(root)


def _copy(root: Path, copy: Path, skills: list[SkillOrAgent], key: str) -> None:
    """A skill's files stay, since the plugin's hooks and agents may read them."""
    shutil.copytree(root, copy, ignore=shutil.ignore_patterns(".git"), ignore_dangling_symlinks=True)
    for path in (copy / skill.path.relative_to(root) for skill in skills if skill.path):
        text = with_front_matter_line(read_text(path), key, "true")
        path.unlink()  # it may be read-only
        path.write_bytes(text.encode())


def _why_not_copied(builder: ClientLaunchBuilder, plugin: str, root: Path, plugins_folder: Path) -> str:
    if any(source.scope == "managed" and source.document for source in builder.config.sources):
        return "an administrator's settings may apply to it"
    if builder.flags.has("--bare", "--safe-mode", "--setting-sources", "--plugin-url"):
        return "your flags decide which plugins load"
    if any(_marketplace_entry(plugin, plugins_folder).get(key) for key in _COMPONENTS):
        return "its marketplace defines parts of it"
    files = list(islice(_files(root), MAX_FILES + 1))
    if len(files) > MAX_FILES or sum(file.stat().st_size for file in files) > MAX_BYTES:
        return "it is too large to copy"
    contents = (file.read_bytes() for file in files if file.suffix != ".md")
    return "it has options or data of its own" if any(w in data for data in contents for w in _BY_IDENTITY) else ""


def _files(root: Path) -> Iterator[Path]:
    for folder, folders, names in root.walk(follow_symlinks=True):
        folders[:] = [name for name in folders if name != ".git"]
        yield from (folder / name for name in names if (folder / name).is_file())


def _marketplace_entry(plugin: str, plugins_folder: Path) -> dict[str, object]:
    name, _, market = plugin.partition("@")
    known = value_at(read_if_present(plugins_folder / "known_marketplaces.json"), market, "installLocation")
    folder = Path(known) if isinstance(known, str) else plugins_folder / "marketplaces" / market
    listing = read_if_present(folder if folder.is_file() else folder / ".claude-plugin/marketplace.json")
    return next((entry for entry in objects_at(listing, "plugins") if entry.get("name") == name), {})
