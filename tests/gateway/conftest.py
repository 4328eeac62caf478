import pytest

from tests.gateway.client import Client, write_config


@pytest.fixture
def connect():
    """Start a gateway, on the test server alone unless given a config. None may end with a traceback."""
    clients = []

    def start(config=None, *options, **how):
        clients.append(Client(config or write_config(), *options, **how))
        return clients[-1]

    yield start
    for client in clients:
        client.close()
    assert not [client.stderr for client in clients if "Traceback" in client.stderr]
