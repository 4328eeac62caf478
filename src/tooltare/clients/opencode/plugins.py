"""OpenCode's rules outside its config files: in plugins, in agents' front matter and in an organisation's config."""

import os
import re
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from tooltare.clients.config.hooks import add_mentions, markdown_files, read_front_matter
from tooltare.clients.config.model import ConfigSource, Hook
from tooltare.clients.config.reader import ConfigReader
from tooltare.clients.folders import from_variable
from tooltare.errors import TooltareError
from tooltare.jsondata import value_at

_CODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts")
_TOOL_HOOKS = ("tool.execute", "permission.ask")
_KEY = re.compile(r"""(?:^\s+|[{,]\s*)["']?([\w*?.-]+)["']?\s*:""", re.MULTILINE)
# A relative import, as `from "./rules.js"` or `require("../rules")`.
_IMPORT = re.compile(r"""(?:from|import|require)\s*\(?\s*["'](\.{1,2}/[^"'\n]+)["']""")
MAX_PLUGIN_FILES = 2000


def data_folder() -> Path:
    return from_variable("XDG_DATA_HOME", Path.home() / ".local/share") / "opencode"


def cache_folder() -> Path:
    return from_variable("XDG_CACHE_HOME", Path.home() / ".cache") / "opencode"


def read_folder(reader: ConfigReader, source: ConfigSource) -> None:
    """Read the plugins, custom tools, agents and modes in the folder `source.file`."""
    folder = source.file
    for file in sorted(file for kind in ("plugin", "tool") for file in folder.glob(f"{kind}*/*.[jt]s")):
        reader.hooks.append(Hook("plugin", "", str(file), file, source.scope, source.approved, {}))
        _search_code(reader, file, [file])
    agents = markdown_files(*(folder / name for name in ("agent", "agents", "mode", "modes")))
    for file, text in read_front_matter(reader, agents, "tools", "permission"):
        for glob in _KEY.findall(text):
            if "_" in glob or ("*" in glob and glob != "*"):
                reader.add_rule("conditional", glob, file, glob)


def read_listed_plugin(reader: ConfigReader, source: ConfigSource, spec: str) -> None:
    """Read a plugin that a config names: by its path, or as a package that OpenCode has downloaded."""
    if spec.startswith((".", "file:")) or Path(spec).is_absolute():
        places = [source.file.parent / unquote(re.sub(r"^file:(?://)?(?:/(?=[A-Za-z]:))?", "", spec))]
    else:
        name = spec[:1] + spec[1:].partition("@")[0]
        roots = (*(cache_folder() / "packages" / folder for folder in (spec, f"{name}@latest")), cache_folder())
        places = [root / "node_modules" / name for root in roots]
    if not (place := next(filter(os.path.exists, places), None)):
        reader.add_opaque(f"the plugin {spec} in {source.file} is not on this machine yet")
        return
    files = [] if place.is_dir() else [place]
    for folder, subfolders, names in os.walk(place):
        subfolders[:] = [name for name in subfolders if name != "node_modules"]
        files += [Path(folder, name) for name in names if name.endswith(_CODE_SUFFIXES) and ".d." not in name]
    _search_code(reader, place, files)


def read_organisation(reader: ConfigReader) -> None:
    """After such a login OpenCode downloads a config at each start. It keeps no copy, so any tool may have a rule."""
    logins = reader.source(data_folder() / "auth.json")
    for url, login in logins.document.items():
        if value_at(login, "type") == "wellknown":
            reader.add_rule("conditional", f"config from {url}", logins.file, "*")
    database = data_folder() / "opencode.db"
    with reader.noting_problems():
        if database.is_file() and reader.once(database, lambda: _has_organisation(database)):
            reader.add_rule("conditional", "config from your organisation", database, "*")


def _has_organisation(database: Path) -> bool:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            if not connection.execute("SELECT 1 FROM pragma_table_info('account_state')").fetchone():
                return False
            return bool(connection.execute("SELECT 1 FROM account_state WHERE active_org_id <> ''").fetchone())
    except sqlite3.Error as error:
        raise TooltareError(f"Can't read {database}: {error}.") from error


def _search_code(reader: ConfigReader, plugin: Path, files: list[Path]) -> None:
    """Only a plugin that hooks into calls can hold rules. It may keep its list of tools in a file that it imports."""
    texts: dict[Path, str] = {}
    while files:
        if (file := files.pop()) in texts:
            continue
        if (text := reader.text(file)) is None or len(texts) == MAX_PLUGIN_FILES:
            reader.add_opaque(f"the plugin {plugin} is too large to search, or is not text")
            return
        texts[file] = text
        imports = (os.path.normpath(file.parent / name) for name in _IMPORT.findall(text))
        files += filter(os.path.isfile, (Path(name + suffix) for name in imports for suffix in ("", *_CODE_SUFFIXES)))
    if any(hook in text for text in texts.values() for hook in _TOOL_HOOKS):
        add_mentions(reader, "hook", plugin, "\n".join(texts.values()))
