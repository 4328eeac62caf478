import pytest

from tests.proxy.fit.providers import APIS


@pytest.fixture(params=APIS)
def api(request):
    return APIS[request.param]()


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
