"""The model behind each name in a recording, with what its own server says of it."""

from tooltare.models.local_server import LocalServer, ask_server
from tooltare.models.model import Model, model_named
from tooltare.models.prompt import Reply


class ServedModels:
    """Asks the upstream about each model once, after that model's first reply."""

    def __init__(self, upstream: str) -> None:
        self._upstream = upstream
        self._servers: dict[str, LocalServer | None] = {}

    def model(self, name: str, reply: Reply, key: str, *, overflowed: bool) -> Model:
        model = model_named(name)
        # A provider's own model is not asked about, unless the reply shows that another one answered to its name.
        answered_by = model_named(reply.model) if reply.model else model
        reached = reply.usage or reply.model or overflowed
        if self._upstream and name not in self._servers and reached and (answered_by.is_open or overflowed):
            self._servers[name] = ask_server(self._upstream, name, key)
        server = self._servers.get(name)
        return server.model(name) if server else model
