"""A client's switch, in words and as an edit."""

import json

from tooltare.adopt.edits.change import Change
from tooltare.adopt.edits.editing import edited
from tooltare.clients.context import Switch
from tooltare.clients.documents import REMOVE, Keys, parse_document, value_at
from tooltare.doctor.finding import shown, some
from tooltare.errors import TooltareError


def wording(switch: Switch) -> str:
    key, place = ".".join(switch.keys), shown(switch.file)
    if switch.action == "unset":
        return f"Remove {key} from {place}."
    if isinstance(switch.value, list):
        items = some([_json(item) for item in switch.value], 3)
        return (
            f"Add {items} to {key} in {place}." if switch.action == "add" else f"Take {items} out of {key} in {place}."
        )
    settings = [f"{'.'.join(keys)} = {_json(value)}" for keys, value in _leaves(switch).items()]
    return f"Set {some(settings, 2)} in {place}."


def change_of(switch: Switch) -> Change:
    def edit(text: str) -> str:
        document = parse_document(text, switch.file)
        values = _leaves(switch)
        for keys in values:
            # Replacing a plain value with a table would drop a rule, such as OpenCode's `"permission": "ask"`.
            if not all(isinstance(value_at(document, *keys[:n]), dict | None) for n in range(1, len(keys))):
                raise _by_hand(switch)
        if isinstance(switch.value, list):
            present = value_at(document, *switch.keys) or []
            if not isinstance(present, list):
                raise _by_hand(switch)
            added = [item for item in switch.value if switch.action == "add" and item not in present]
            values = {switch.keys: [i for i in present if switch.action == "add" or i not in switch.value] + added}
        return edited(text, switch.file, values)

    return Change.of(switch.file, edit)


def _leaves(switch: Switch) -> dict[Keys, object]:
    """A table is set key by key, so that the other keys in it stay."""

    def walk(keys: Keys, value: object) -> dict[Keys, object]:
        if not isinstance(value, dict):
            return {keys: value}
        return {path: leaf for key, item in value.items() for path, leaf in walk((*keys, key), item).items()}

    return walk(switch.keys, REMOVE if switch.action == "unset" else switch.value)


def _by_hand(switch: Switch) -> TooltareError:
    return TooltareError(f"{shown(switch.file)} writes `{'.'.join(switch.keys)}` in another form. Edit it by hand.")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
