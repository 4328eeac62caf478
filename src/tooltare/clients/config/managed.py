"""Settings that an administrator delivers through macOS's managed preferences or Windows's registry."""

import sys
from collections.abc import Iterator
from pathlib import Path

from tooltare.clients.config.model import ConfigSource
from tooltare.clients.config.reader import ConfigReader
from tooltare.errors import TooltareError
from tooltare.files import read_bytes
from tooltare.jsondata import JsonObject, as_object

PREFERENCES = Path("/Library/Managed Preferences")


def managed_preferences(reader: ConfigReader, domain: str) -> Iterator[ConfigSource]:
    """The device's profile for a program, then this user's."""
    for folder in (PREFERENCES, PREFERENCES / Path.home().name):
        file = folder / f"{domain}.plist"
        if document := reader.document(file, _read_plist):
            yield ConfigSource(file, "managed", document)


def registry_policies(reader: ConfigReader, key: str) -> Iterator[ConfigSource]:
    r"""The values of a key below `SOFTWARE\Policies`: the user's, then the machine's."""
    for hive in ("HKEY_CURRENT_USER", "HKEY_LOCAL_MACHINE"):
        with reader.noting_problems():
            if values := _registry_values(hive, rf"SOFTWARE\Policies\{key}"):
                yield ConfigSource(Path(rf"{hive}\SOFTWARE\Policies\{key}"), "managed", values)


def _read_plist(file: Path) -> JsonObject:
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        return as_object(plistlib.loads(read_bytes(file)))
    except (ValueError, ExpatError) as error:
        raise TooltareError(f"{file} is not a valid property list.") from error


def _registry_values(hive: str, key: str) -> JsonObject:
    if sys.platform != "win32":
        return {}
    import winreg

    try:
        with winreg.OpenKey(getattr(winreg, hive), key) as opened:
            values = (winreg.EnumValue(opened, index) for index in range(winreg.QueryInfoKey(opened)[1]))
            return {name: value for name, value, _ in values}
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise TooltareError(rf"Can't read {hive}\{key}: {error.strerror}.") from error
