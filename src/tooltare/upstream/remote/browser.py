"""The user's part of a login: a browser on this machine, or on another one with the last address pasted back."""

import asyncio
import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import suppress

import httpx2
from mcp.client.oauth import Discovery, OAuthSteps, PendingAuthorization, RegisteredClient, StepContext

from tooltare.upstream.remote.address import web_url


class Visit(OAuthSteps):
    """The SDK hands `begin` a short local address that redirects. Another machine needs the real one, kept here."""

    _pending: PendingAuthorization

    def __init__(self, say: Callable[[str], None], *, open_browser: bool) -> None:
        self._say = say
        self._open_browser = open_browser and _has_screen()

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        self._pending = await super().start_authorization(ctx, discovery, client, scopes, **params)
        return self._pending

    async def begin(self, local_url: str) -> None:
        """Runs until the SDK has its callback and cancels it."""
        lead = "Sign in with the browser that opens, or at" if self._open_browser else "Sign in at"
        self._say(f"{lead} this address:\n\n  {self._pending.url}\n")
        self._say("A browser on another machine ends on a page that won't load. Paste that page's address here.")
        if self._open_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=(local_url,), daemon=True).start()
        lines: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=_read_lines, args=(asyncio.get_running_loop(), lines), daemon=True).start()
        while True:
            await self._hand_over((await lines.get()).strip("'\"<> \t\r\n"), httpx2.URL(local_url))

    async def _hand_over(self, text: str, listener: httpx2.URL) -> None:
        # Browsers hide the scheme, and some leave it out of a copy.
        pasted = web_url(text if "://" in text.partition("?")[0] else f"http://{text}")
        if pasted and pasted.params.get("state") == self._pending.state:
            async with httpx2.AsyncHTTPTransport() as direct:
                with suppress(httpx2.RequestError):  # the listener closes as soon as it has the address
                    await direct.handle_async_request(
                        httpx2.Request("GET", listener.copy_with(raw_path=pasted.raw_path))
                    )
        elif text:
            self._say(f"That is not this login's last page. Paste all of the address: {self._pending.redirect_uri}?...")


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal that we read from."""
    return os.name == "nt" or sys.platform == "darwin" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _read_lines(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[str]) -> None:
    # `sys.stdin` has a lock, and Python aborts at exit if a thread still holds it.
    with suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as keyboard:
        for line in keyboard:
            loop.call_soon_threadsafe(lines.put_nowait, line.decode(errors="replace"))
