import asyncio
import sys

from tests.doctor.planted import server, tool, write
from tooltare.doctor import servers as listing
from tooltare.gateway.upstream.probe import ProbeResult
from tooltare.settings import Server


def test_a_server_that_hangs_is_waited_for_once_until_its_entry_changes(home, findings, monkeypatch):
    monkeypatch.setattr(listing, "START_SECONDS", 0.2)
    surveyed, real = [], listing.probe
    monkeypatch.setattr(listing, "probe", lambda servers, **how: surveyed.extend(servers) or real(servers, **how))
    deaf = {"command": sys.executable, "args": ["-S", "-c", "import sys; sys.stdin.read()"]}
    write(home / ".claude.json", {"mcpServers": {"db": deaf}})
    assert "ago" not in findings("broken-server")["db"].evidence
    assert "`tooltare audit` tries it again" in findings("broken-server")["db"].evidence
    assert surveyed == ["db"]
    monkeypatch.setattr(listing, "START_SECONDS", 30)
    write(home / ".claude.json", {"mcpServers": {"db": server(home, "db", [tool("get_row")])}})
    assert findings() == {}


def test_a_server_that_is_slow_only_in_a_crowd_is_not_slow(monkeypatch):
    clock = iter(range(0, 1000, 10))

    async def survey(servers, *, cached, on_done=lambda _: None):
        found = [ProbeResult(name, None, None, 6 if len(servers) > 2 or name == "a" else 1) for name in servers]
        for one in found:
            on_done(one)
        return found

    monkeypatch.setattr(listing, "probe", survey)
    monkeypatch.setattr(listing, "monotonic", lambda: next(clock))
    monkeypatch.setattr(listing.os, "cpu_count", lambda: 2)
    found = asyncio.run(listing.probe_servers({name: Server(command=name) for name in "abcde"}))
    assert [name for name, probe in found.items() if probe.seconds >= listing.SLOW_SECONDS] == ["a"]
