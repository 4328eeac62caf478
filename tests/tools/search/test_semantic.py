import os
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.tools.search.samples import catalog, ids, many, write_toy_model
from tooltare import paths
from tooltare.settings import SearchSettings
from tooltare.tools.search import dense, model
from tooltare.tools.search.finder import Finder

CAR = ["garage.service_automobile"]  # only meaning leads from `car` to this
LARGE = catalog(many(300))  # more than a search embeds by itself
real_model = pytest.mark.skipif(
    not Path(os.environ.get("TOOLTARE_TEST_MODEL", "?"), "tokenizer.json").exists(),
    reason="set TOOLTARE_TEST_MODEL to a folder that holds the default model",
)


@pytest.fixture
def toy(tmp_path):
    return SearchSettings(model=str(write_toy_model(tmp_path / "toy")))


def waited(settings, tools=LARGE):
    notes = []
    with Finder(settings) as finder:
        return str(finder.wait(tools, notes.append)), notes


def first(settings, tools=LARGE, query="car"):
    with Finder(settings) as finder:
        return ids(finder.answer(tools, query))[:1]


def finish_indexing():
    for thread in threading.enumerate():
        if thread.name == "search indexer":
            thread.join()


def test_a_few_tools_are_searched_by_meaning_at_once(toy):
    assert first(toy, catalog()) == CAR
    assert first(SearchSettings(semantic=False, model=toy.model), catalog()) == []


def test_many_tools_are_searched_by_words_until_the_background_work_is_done(toy):
    with Finder(toy) as finder:
        assert str(finder.state(LARGE)).startswith(f"lexical: {len(LARGE.tools)} tools are not indexed yet")
        assert ids(finder.answer(LARGE, "car")) == []
        finish_indexing()
        assert ids(finder.answer(LARGE, "car"))[:1] == CAR


def test_after_waiting_the_first_search_of_a_new_finder_is_hybrid_and_embeds_no_tool(toy, monkeypatch):
    state, notes = waited(toy)
    assert (state, notes[-1]) == ("hybrid", f"Indexed {len(LARGE.tools)} of {len(LARGE.tools)} tools")
    monkeypatch.delattr(dense, "embedded")
    assert first(toy) == CAR and waited(toy) == ("hybrid", [])
    assert waited(toy, catalog(many(300), many(2, "new")))[1] == ["Indexed 2 of 2 tools"]


def test_another_model_does_not_use_these_vectors(toy):
    waited(toy)
    with Path(toy.model, "tokenizer.json").open("a", encoding="utf-8") as file:
        file.write("\n")
    assert Finder(toy).state(LARGE).mode == "lexical"


def test_gateways_that_index_together_all_end_up_hybrid(toy):
    finders = [Finder(toy) for _ in range(3)]
    for finder in finders:
        finder.prepare(LARGE)
    finish_indexing()
    assert [ids(finder.answer(LARGE, "car"))[:1] for finder in finders] == [CAR] * 3


def test_a_cache_that_is_no_database_is_rebuilt(toy):
    paths.cache_dir().mkdir(parents=True)
    (paths.cache_dir() / "vectors.db").write_bytes(b"rubbish" * 1000)
    assert first(toy, query="send a message") == ["chat.send_message"]
    assert waited(toy)[0] == "hybrid"


@pytest.mark.parametrize("damage", [b"\xff" * 6, b"\x00\x7c" * 3, b"\x00\x70" * 3, b"short", None])
def test_damaged_vectors_are_made_again(toy, damage):
    first(toy, catalog())
    with closing(sqlite3.connect(paths.cache_dir() / "vectors.db")) as connection, connection:
        assert connection.execute("UPDATE vectors SET vector = ?", [damage]).rowcount
    assert first(toy, catalog()) == CAR


def test_a_cache_that_cannot_be_written_never_fails_a_search(toy):
    paths.cache_dir().parent.mkdir()
    paths.cache_dir().touch()
    assert first(toy, catalog()) == CAR
    assert first(toy, query="send a message") == ["chat.send_message"]
    assert waited(toy)[0].startswith("lexical: can't write ")


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json"])
def test_a_broken_model_leaves_search_lexical_and_is_named(toy, name):
    Path(toy.model, name).write_bytes(b"version https://git-lfs")
    assert first(toy, catalog(), "send a message") == ["chat.send_message"]
    state, _ = waited(toy, catalog())
    assert state.startswith("lexical: can't load the model") and name in state and "\n" not in state


def test_a_folder_without_a_model_is_named_and_nothing_is_fetched(tmp_path):
    state, notes = waited(SearchSettings(model=str(tmp_path)))
    assert state.startswith("lexical: search.model must be a folder") and str(tmp_path) in state and not notes


def test_offline_search_is_lexical_and_says_why():
    assert "has not been fetched" in Finder(SearchSettings()).state(LARGE).reason
    assert "HF_HUB_OFFLINE is set" in waited(SearchSettings())[0]


def test_the_worker_imports_nothing_from_the_working_folder(toy, project):
    (project / "numpy.py").write_text("raise SystemExit(3)", encoding="utf-8")
    assert waited(toy)[0] == "hybrid"


def use_hub(monkeypatch, port):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1000")


def test_a_download_that_is_not_the_model_is_refused_and_no_token_is_sent(monkeypatch):
    headers = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            headers.extend(name.lower() for name in self.headers)
            self.send_response(200)
            for header in [("ETag", "x"), ("X-Repo-Commit", model.REVISION), ("Content-Length", "5")]:
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"wrong")

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        use_hub(monkeypatch, hub.server_port)
        monkeypatch.setenv("HF_TOKEN", "hf_dummy")
        state, _ = waited(SearchSettings())
        hub.shutdown()
    assert "wrong checksum" in state and headers and "authorization" not in headers
    assert not list(paths.cache_dir().rglob("*.json"))


@pytest.mark.parametrize("ending", ["finder.close()", "pass", "os._exit(0)"])
def test_a_download_that_hangs_ends_with_the_process_that_wanted_it(monkeypatch, ending):
    code = f"""if True:
        import os, sys
        from tooltare.tools.catalog import Catalog, Listing
        from tooltare.tools.search.finder import Finder, SearchSettings
        finder = Finder(SearchSettings())
        finder.prepare(Catalog.of([Listing("s", ({{"name": "t"}},))]))
        sys.stdin.read()
        {ending}
    """
    with socket.create_server(("127.0.0.1", 0)) as hub:
        hub.settimeout(60)
        use_hub(monkeypatch, hub.getsockname()[1])
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as gateway, hub.accept()[0] as asker:
            gateway.stdin.close()
            assert gateway.wait(60) == 0
            asker.settimeout(60)
            while asker.recv(4096):  # a worker that lived on would time this out
                pass


@real_model
def test_the_default_model_is_taken_from_the_users_hub_cache_and_repaired_when_damaged(home):
    folder = home / ".cache/huggingface/hub" / f"models--{model.REPOSITORY.replace('/', '--')}"
    shutil.copytree(os.environ["TOOLTARE_TEST_MODEL"], folder / "snapshots" / model.REVISION)
    assert waited(SearchSettings(), catalog())[0] == "hybrid"
    (paths.cache_dir() / "model" / model.WEIGHTS[0]).write_bytes(b"cut short")
    assert first(SearchSettings(), catalog()) == []
    assert waited(SearchSettings(), catalog())[0] == "hybrid"
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) for path in paths.cache_dir().rglob("*")} == {0o600, 0o700}


@real_model
def test_the_default_model_finds_a_paraphrase_and_doubts_nonsense():
    with Finder(SearchSettings(model=os.environ["TOOLTARE_TEST_MODEL"])) as finder:
        assert ids(finder.answer(catalog(), "get my car repaired"))[:1] == CAR
        nonsense = finder.answer(catalog(), "bake sourdough bread")
        assert nonsense.text.startswith("No good match") and nonsense.tools == ()
