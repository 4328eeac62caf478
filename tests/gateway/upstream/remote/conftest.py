import os
from contextlib import AsyncExitStack

import pytest

from tests.gateway.upstream.remote.client import Client
from tests.gateway.upstream.remote.issuer import Issuer
from tests.gateway.upstream.remote.scripted import Scripted
from tests.gateway.upstream.remote.sdk_server import SdkServer


@pytest.fixture(autouse=True)
def no_outside(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"):
            monkeypatch.delenv(name)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack):
    def connect(url, **settings):
        client = Client(url, **settings)
        stack.push_async_callback(client.close)
        return client

    return connect


@pytest.fixture
def sdk(stack):
    return lambda **options: stack.enter_async_context(SdkServer(**options))


@pytest.fixture
def scripted(stack):
    return lambda **options: stack.enter_async_context(Scripted(**options))


@pytest.fixture
async def issuer(stack):
    return await stack.enter_async_context(Issuer())


@pytest.fixture(params=[False, True], ids=["legacy", "modern"])
def modern(request):
    return request.param
