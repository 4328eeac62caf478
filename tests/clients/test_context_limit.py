import pytest

from tests.clients.homes import configure, put
from tooltare.clients.registry import client_named


def limit_of(tmp_path, *command):
    return client_named(command[0]).launch_builder(command, tmp_path, None).context_limit()


def test_opencodes_limit_is_that_of_the_model_that_it_will_use(tmp_path):
    models = {"small": {"limit": {"context": 8192}}, "org/big": {"limit": {"context": 65536}}, "plain": {}}
    agent = {"deep": {"model": "own/org/big"}}
    configure("opencode", {}, model="own/small", provider={"own": {"models": models}}, agent=agent)
    assert limit_of(tmp_path, "opencode") == 8192
    assert limit_of(tmp_path, "opencode", "--agent", "deep") == 65536
    assert limit_of(tmp_path, "opencode", "run", "-m", "own/plain") is None


def test_codexs_flags_beat_its_file(tmp_path):
    configure("codex", {}, model_context_window=32000)
    assert limit_of(tmp_path, "codex") == 32000
    assert limit_of(tmp_path, "codex", "-c", "model_context_window=16000") == 16000


@pytest.mark.parametrize(("written", "limit"), [("40000", 40000), (40000, 40000), ("0", None), ("lots", None)])
def test_claudes_settings_beat_its_environment(written, limit, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "90000")
    assert limit_of(tmp_path, "claude") == 90000
    put(home / ".claude/settings.json", {"env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": written}})
    assert limit_of(tmp_path, "claude") == limit
