import pytest
import pytest_asyncio

from tests.gateway.sandbox.desk import Desk
from tooltare.gateway.sandbox.sandbox import Sandbox
from tooltare.settings import ScriptSettings


@pytest.fixture(scope="session")
def engine_home(tmp_path_factory):
    return tmp_path_factory.mktemp("engine")


@pytest.fixture(autouse=True)
def unpack_the_engine_once(home, engine_home, monkeypatch):
    monkeypatch.setenv("TOOLTARE_HOME", str(engine_home))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def warm_sandbox():
    sandbox = Sandbox(ScriptSettings())
    yield sandbox
    await sandbox.close()


@pytest.fixture
def desk(warm_sandbox):
    """For a module whose tests share an event loop, and so a worker."""
    return Desk(warm_sandbox)


@pytest.fixture
async def limited():
    """Make a desk with a sandbox of its own, under the given settings."""
    desks = []

    def make(**settings):
        desks.append(Desk(Sandbox(ScriptSettings(**settings))))
        return desks[-1]

    yield make
    for made in desks:
        await made.sandbox.close()
