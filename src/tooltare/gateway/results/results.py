"""Masking, shortening and reading back, as the gate uses them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from tooltare.errors import StateUnavailableError, TooltareError
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results import reading
from tooltare.gateway.results.parts import PartName, Parts
from tooltare.gateway.results.reading import NAME
from tooltare.gateway.results.store import ResultStore, StoredResult
from tooltare.gateway.results.vault import Vault, restored
from tooltare.settings import PrivacySettings, ResultSettings
from tooltare.store.state import LocalState, State
from tooltare.text import plural
from tooltare.tools.shape import Scalar
from tooltare.tools.signature import type_text

if TYPE_CHECKING:
    from tooltare.gateway.results.masking import Masker


PREVIEW_CHARS = 1200
ERROR_PREVIEW_CHARS = 4000  # the model has to act on an error at once
SUMMARY_CHARS = 500
KEPT_VIEWS = 4
QUICK_BYTES = 2 * 2**20  # a result of this size is shortened in a few milliseconds


def notice(handle: str, parts: Parts, max_chars: int, *, is_error: bool, scripts: bool) -> str:
    """What the model gets in place of a large result. The handle comes first, since clients cut long text."""
    body = parts.get(parts.main)
    lines = [
        f"Handle {handle}: this result has {len(body):,} characters, so it was stored and only a part is shown.",
        f"Shape: {_shape(parts, max_chars)}",
        f'Read it with call_tool_read: {NAME}(handle="{handle}", offset?, search?, path?, fields?).',
    ]
    if scripts:
        lines[-1] += " In a script, the same call with the handle alone returns all the data."
    other: PartName = "structured" if parts.main == "text" else "text"
    if aside := parts.get(other):
        small = len(aside) <= min(SUMMARY_CHARS, max_chars // 4)
        lines.append(f"Its {other} part: {aside}" if small else f'It also has a {other} part: add part="{other}".')
    room = min(ERROR_PREVIEW_CHARS if is_error else PREVIEW_CHARS, max_chars // 4)
    return "\n".join([*lines, "Partial preview:", _preview(body, room)])


def _shape(parts: Parts, max_chars: int) -> str:
    """Of the data that a script would get."""
    if (shape := parts.shape()) != Scalar("str"):
        return type_text(shape, min(600, max_chars // 4), with_sizes=True)
    return "text, " + plural(parts.text.count("\n") + 1, "line")


def _preview(body: str, chars: int) -> str:
    """The end is there too, since that is where a log has its verdict."""
    head, tail = body[: chars * 3 // 4], body[len(body) - chars // 4 :]
    return f"{head}\n[... {len(body) - len(head) - len(tail):,} characters not shown ...]\n{tail}"


class _Masked(ToolResult):
    """Remembers the real result, since that is what a script must get when it loads the handle."""

    real: ToolResult | None = None


class Results:
    """Prepares one owner's results for the model. Safe to call from threads."""

    def __init__(
        self,
        settings: ResultSettings,
        privacy: PrivacySettings,
        owner: str = "",
        *,
        scripts: bool = True,
        state: State | None = None,
    ) -> None:
        """`scripts` says whether a shortened result may point the model to them."""
        self._max_chars = settings.max_chars
        self._kinds = frozenset(privacy.mask)
        self._scripts = scripts
        self._vault = Vault(owner)
        is_local = bool(state and not state.is_shared)  # else another replica may be asked for a handle at once
        self._store = ResultStore(state or LocalState(), owner, settings, write_behind=is_local)
        self._views: dict[reading.ReadRequest, reading.View] = {}  # the newest last
        self._was_read = False

    @property
    def vault(self) -> Vault:
        return self._vault

    def mask(self, result: ToolResult, server: str | None) -> ToolResult:
        """`server` is where the result came from, and so where its secrets may go: None for a script's output."""
        if not self._kinds:
            return result
        masked = _Masked(self._masker(server, is_error=result.is_error).result(result).fields)
        masked.real = result
        return masked

    def mask_text(self, text: str) -> str:
        return self._masker(None).text(text) if self._kinds else text

    def observe(self, result: ToolResult, server: str) -> None:
        """Note the private values in a result that a script gets unmasked, to know them in whatever it does next."""
        self.mask(result, server)

    def literals(self, code: str) -> dict[str, str]:
        """The real values of the placeholders in a script, secrets apart, so that it can compare data with them."""
        return dict(self._vault.literals(code))

    def restore(self, arguments: dict[str, Any], server: str) -> dict[str, Any]:
        """Raises TooltareError for an unknown placeholder, and for a secret that came from another server."""
        return restored(arguments, self._vault, server) if self._kinds else arguments

    def shorten(self, result: ToolResult) -> ToolResult:
        if not 0 < self._max_chars < result.size or (parts := Parts(result)).chars <= self._max_chars:
            return result
        stored = StoredResult(result.fields, {})
        if isinstance(result, _Masked) and result.real:
            stored = StoredResult(result.real.fields, self._vault.hidden_in(f"{parts.text}\n{parts.structured}"))
        try:
            handle = self._store.put(stored)
        except StateUnavailableError:
            return result
        text = notice(handle, parts, self._max_chars, is_error=result.is_error, scripts=self._scripts)
        return result.replace(content=[{"type": "text", "text": text}, *parts.media], structuredContent=None)

    def read(self, arguments: Mapping[str, Any], *, whole: bool) -> ToolResult:
        """Answer `READ_RESULT`. A page is already masked and short; `whole` gives a script the real data."""
        try:
            request = reading.ReadRequest.of(arguments)
            if not whole:
                request = msgspec.structs.replace(request, search=self.mask_text(request.search))
                return ToolResult.saying(self._view(request).page(request))
            result = self._load(request.handle)
            if request == reading.ReadRequest(request.handle):
                return result.replace(isError=None)
            return ToolResult.of({"content": [], "structuredContent": reading.data(Parts(result), request)})
        except TooltareError as error:
            return ToolResult.saying(self.mask_text(str(error)), is_error=True)
        except RecursionError:
            return ToolResult.saying("This data is nested too deeply to select from. Use offset.", is_error=True)

    def is_quick(self, result: ToolResult) -> bool:
        """Whether shortening this result would wait for nothing, and take no more than a few milliseconds."""
        return self._store.is_quick and result.size <= QUICK_BYTES

    def flush(self) -> None:
        self._store.flush()

    def keep(self, result: ToolResult) -> str | None:
        """Store an unmasked result if it is large, and return its handle."""
        if 0 < self._max_chars < result.text_size:
            with suppress(StateUnavailableError):
                return self._store.put(StoredResult(result.fields, {}))
        return None

    def tidy(self) -> None:
        """Delete expired results, and drop the views of a reader who has not come back since the last time."""
        if not self._was_read:
            self._views.clear()
        self._was_read = False
        self._store.sweep_if_due()

    def _load(self, handle: str) -> ToolResult:
        stored = self._store.get(handle)
        self._vault.learn(stored.hidden)
        return ToolResult(stored.fields)

    def _view(self, request: reading.ReadRequest) -> reading.View:
        """Loading, masking and selecting take time in proportion to the result, so later pages reuse them."""
        key = msgspec.structs.replace(request, offset=0, limit=None)
        if (view := self._views.pop(key, None)) is not None:
            self._store.require(request.handle)
        else:
            view = reading.view(Parts(self.mask(self._load(request.handle), None)), request)
        self._views[key], self._was_read = view, True
        for old in list(self._views)[:-KEPT_VIEWS]:
            self._views.pop(old, None)
        return view

    def _masker(self, server: str | None, *, is_error: bool = False) -> "Masker":
        from tooltare.gateway.results.masking import Masker

        return Masker(self._kinds, self._vault, server, is_error=is_error)
