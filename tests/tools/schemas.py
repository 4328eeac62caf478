"""Generated and awkward schemas, for the tests of everything that renders one."""

from hypothesis import strategies as st

from tooltare.tools.tool import Risk, Tool

NAMES = st.text("abcXYZ_-. \n\"'法\u2028", max_size=8)
VALUES = st.one_of(NAMES, st.integers(-3, 3), st.booleans(), st.none())
ENUMS = st.lists(VALUES, min_size=1, max_size=6).map(lambda values: {"enum": values})
KINDS = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
KEYS = st.sampled_from("abc")


def _containing(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    keywords = {
        "type": KINDS | st.lists(KINDS, min_size=1, max_size=3, unique=True),
        "items": inner,
        "prefixItems": several,
        "properties": st.dictionaries(KEYS, inner, max_size=3),
        "required": st.lists(KEYS, max_size=2, unique=True),
        "additionalProperties": inner,
        "anyOf": several,
        "oneOf": several,
        "allOf": several,
    }
    chosen = st.lists(st.sampled_from(list(keywords)), max_size=3, unique=True)
    return chosen.flatmap(lambda keys: st.fixed_dictionaries({key: keywords[key] for key in keys}))


SCHEMAS = st.recursive(ENUMS | KINDS.map(lambda kind: {"type": kind}) | st.booleans(), _containing, max_leaves=8)
_KEYWORDS = "type enum const properties required items anyOf allOf $ref $defs default description additionalProperties"
_WORDS = st.sampled_from([*_KEYWORDS.split(), "object", "array", "#", "#/$defs/type", "#/anyOf/0", "#/items"])
NONSENSE = st.dictionaries(
    _WORDS, st.recursive(VALUES | _WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner))
)


def tool(schema, **definition):
    return Tool("s", "t", "s.t", Risk.READ, {"name": "t", "inputSchema": schema, **definition})


def doubling(join):
    """Forty definitions that each use the next one ten times."""
    levels = {f"d{n}": join([{"$ref": f"#/$defs/d{n + 1}"} for _ in range(10)]) for n in range(40)}
    properties = {"tree": {"$ref": "#/$defs/d0"}, "mode": {"$ref": "#/$defs/mode"}}
    definitions = levels | {"d40": {"type": "string"}, "mode": {"enum": ["a", "b"]}}
    return {"properties": properties, "required": ["tree", "mode"], "$defs": definitions}


EXPLOSIVE = [
    doubling(lambda parts: {"properties": {f"p{n}": part for n, part in enumerate(parts)}}),
    doubling(lambda parts: {"anyOf": parts}),
    doubling(lambda parts: {"allOf": parts}),
    doubling(lambda parts: {"allOf": [{"properties": {"p": part}} for part in parts]}),
]
