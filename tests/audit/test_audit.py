from hypothesis import given
from hypothesis import strategies as st

from tests.measure.test_itemise import MODELS, VALUES
from tooltare.audit.audit import audit_of
from tooltare.audit.inventory import inventory_of
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.models.model import model_named
from tooltare.settings import Server, Settings
from tooltare.tools.tool import Listing

TOOLS = st.lists(
    st.fixed_dictionaries({"name": st.text("ab.", max_size=2) | VALUES, "description": VALUES, "inputSchema": VALUES}),
    max_size=4,
)


@given(st.dictionaries(st.text("xy-_", min_size=1, max_size=2), st.none() | TOOLS, max_size=3), st.sampled_from(MODELS))
def test_tools_add_up_to_servers_and_servers_to_the_total(listed, model):
    inventory = inventory_of(Settings(servers=dict.fromkeys(listed, Server(command="x"))), [])
    surveys = [
        ProbeResult(name, None, "died", 0) if tools is None else ProbeResult(name, Listing(name, tuple(tools)), None, 0)
        for name, tools in listed.items()
    ]
    document = audit_of(inventory, surveys, model_named(model)).to_json()
    assert document["total_tokens"] == sum(server["tokens"] for server in document["servers"])
    for server in document["servers"]:
        names = {
            tool["name"] for tool in listed[server["name"]] or () if tool["name"] and isinstance(tool["name"], str)
        }
        assert server["tokens"] == sum(tool["tokens"] for tool in server["tools"])
        assert sorted(tool["name"] for tool in server["tools"]) == sorted(names)
        assert bool(server["error"]) == (listed[server["name"]] is None)
