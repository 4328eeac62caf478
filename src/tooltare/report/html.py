"""One self-contained file from a `Page`. Its policy allows our own script, by hash, and no request at all."""

import base64
import hashlib
import re
from pathlib import Path

import jinja2
import msgspec

from tooltare.errors import TooltareError
from tooltare.report.terms import meanings, meanings_in
from tooltare.report.view import CONTENT_HEADERS, Bar, Page, size, words
from tooltare.text import printable
from tooltare.version import VERSION

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("treemap.js", "window.js", "page.js")


def render(page: Page) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        finalize=_without_home,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(words=words, size=size, meanings=meanings, meanings_in=meanings_in)
    templates.tests["bar"] = lambda cell: isinstance(cell, Bar)
    script = "\n".join((ASSETS / name).read_text("utf-8") for name in SCRIPTS)
    kinds = (segment.name for curve in page.curves for segment in curve.segments)
    text = templates.get_template("page.html").render(
        page=page,
        scale=max((sum(segment.tokens for segment in stack.segments) for stack in page.stacks), default=0),
        data=_without_home(msgspec.to_builtins({"tree": page.tree, "curves": page.curves})),
        style=(ASSETS / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=VERSION,
        content_headers=CONTENT_HEADERS,
        session_terms=meanings([*kinds, *(header.removeprefix(">") for header in CONTENT_HEADERS)]),
    )
    return printable(text)


def _without_home(value: object) -> object:
    """Notes, and the names of local models, can hold a path with the user's name in it."""
    if isinstance(value, dict):
        return {key: _without_home(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int):
        return [_without_home(inner) for inner in value]
    is_path = type(value) is str and ("/" in value or "\\" in value)
    return re.sub(rf"(?<![\w.~-]){re.escape(str(Path.home()))}(?=[/\\])", "~", str(value)) if is_path else value


def write_page(path: Path, page: Page) -> None:
    data = render(page).encode()
    try:
        path.write_bytes(data)
    except OSError as error:
        raise TooltareError(f"Can't write {path}: {error.strerror}.") from error
