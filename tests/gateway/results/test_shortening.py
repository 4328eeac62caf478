"""Large results are stored, and can be read back whole."""

import json
import os
import re
import stat
import sys
import time

import pytest

from tooltare import paths
from tooltare.cli.main import main
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results.results import Results
from tooltare.settings import PrivacySettings, ResultSettings
from tooltare.store.state import LocalState

ROWS = [{"id": n, "owner": {"name": "Zoë" if n % 500 == 0 else "Al"}, "note": "n" * 20} for n in range(2000)]
LOG = "".join(f"line {n} {'FAILED' if n == 4321 else 'ok'} é😀\n" for n in range(5000))
IMAGE = {"type": "image", "data": "QUJD" * 20_000, "mimeType": "image/png"}


def results(owner="", **settings):
    return Results(ResultSettings(**settings), PrivacySettings(), owner)


def result(text=None, structured=None, *blocks):
    content = [*([] if text is None else [{"type": "text", "text": text}]), *blocks]
    return ToolResult.of({"content": content} | ({} if structured is None else {"structuredContent": structured}))


def store(original, **options):
    return re.search(r"res_\w+", results(**options).shorten(original).text[:40])[0]


def page(handle, **arguments):
    heading, _, body = results().read({"handle": handle, **arguments}, whole=False).text.partition("\n")
    return heading, body


def whole(handle, **arguments):
    """Each page comes from a gateway that has just started."""
    text, offset = "", [0]
    while offset:
        heading, body = page(handle, offset=int(offset[0]), **arguments)
        assert len(f"{heading}\n{body}") <= 10_000
        text, offset = text + body, re.findall(r"offset=(\d+)", heading)
    return text


def stored_files():
    return list((paths.state_dir() / "results").iterdir())


def test_a_large_result_becomes_its_handle_size_shape_and_a_partial_preview():
    text = json.dumps({"rows": ROWS})
    original = result(text, {"rows": ROWS}).replace(_meta={"trace": 1}, isError=True)
    short = results().shorten(original)
    assert re.match(r"Handle res_[0-9a-f]{20}: ", short.text)
    assert f"{len(text):,} characters" in short.text
    assert "{rows: list[{id: int, owner: {name: str}, note: str}] (2,000 items)}" in short.text
    assert f"Partial preview:\n{text[:500]}" in short.text
    assert short.size < 6000
    assert short.structured is None
    assert (short.is_error, short.to_dict()["_meta"]) == (True, {"trace": 1})


@pytest.mark.parametrize(
    "original",
    [
        result("x" * 20_000),
        result("😀\n" * 10_000),
        result("x" * 15_000, {"content": "x" * 15_000}),
        result("a picture", None, IMAGE),
        result(None, {"content": [IMAGE]}, IMAGE),
        result(None, None, {"type": "resource", "resource": {"uri": "a:b", "blob": IMAGE["data"]}}),
    ],
)
def test_small_results_and_media_are_never_shortened(original):
    assert results().shorten(original) is original


def test_a_limit_of_zero_turns_shortening_off():
    original = result(LOG)
    assert results(max_chars=0).shorten(original) is original


def test_an_image_beside_long_text_is_kept():
    assert results().shorten(result(LOG, None, IMAGE)).content[1:] == [IMAGE]


def test_the_notice_fits_under_a_low_limit():
    assert len(results(max_chars=1000).shorten(result(json.dumps(ROWS), {"rows": ROWS})).text) <= 1000


def test_scripts_are_not_suggested_when_they_are_off():
    assert "script" not in Results(ResultSettings(), PrivacySettings(), scripts=False).shorten(result(LOG)).text


def test_the_pages_add_up_to_the_whole_text():
    assert whole(store(result(LOG)), limit=10**6) == LOG


def test_embedded_text_and_links_count_as_bulk_and_can_be_read():
    links = [{"type": "resource_link", "uri": f"file:///{n}", "name": "a"} for n in range(1000)]
    text = whole(store(result(None, None, {"type": "resource", "resource": {"uri": "a:b", "text": LOG}}, *links)))
    assert LOG in text
    assert text.count("file:///") == 1000


def test_both_parts_can_be_read_when_they_differ():
    summarised = results().shorten(result("Found 2000 rows.", {"rows": ROWS})).text
    assert "Its text part: Found 2000 rows." in summarised
    handle = store(result(LOG, {"rows": ROWS}))
    assert whole(handle, part="text") == LOG
    assert json.loads(whole(handle, part="structured")) == {"rows": ROWS}


def test_a_script_gets_the_result_as_the_server_sent_it():
    original = result(LOG, {"rows": ROWS}, IMAGE)
    assert results().read({"handle": store(original)}, whole=True).to_dict() == original.to_dict()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"path": "total"}, 2000),
        ({"path": "rows[-1].id"}, 1999),
        ({"path": "rows.3.owner"}, {"name": "Al"}),
        ({"path": "$.rows[5:8].id"}, [5, 6, 7]),
        ({"path": "rows[*].id"}, list(range(2000))),
        ({"path": "['a.b']"}, True),
        ({"fields": ["total"]}, {"total": 2000}),
        ({"fields": ["id", "owner.name"]}, [{"id": r["id"], "owner.name": r["owner"]["name"]} for r in ROWS]),
    ],
)
def test_paths_and_fields_select_the_same_data_for_a_page_and_for_a_script(arguments, expected):
    handle = store(result(json.dumps({"rows": ROWS, "total": 2000, "a.b": True})))
    assert json.loads(whole(handle, **arguments)) == expected
    assert results().read({"handle": handle, **arguments}, whole=True).to_dict()["structuredContent"] == expected


def test_selected_numbers_keep_their_digits():
    numbers = "[123456789012345678901234567890,0.1000000000000000055,1e999]"
    assert page(store(result(f'{{"n": {numbers}, "pad": "{"x" * 30_000}"}}')), path="n")[1] == numbers


def test_a_search_in_json_gives_records_with_their_paths():
    heading, body = page(store(result(json.dumps({"rows": ROWS}))), search="ZOË", fields=["id"])
    assert heading.startswith("Matches: 4. ")
    assert body.splitlines() == [f'rows[{n}]: {{"id":{n}}}' for n in range(0, 2000, 500)]


def test_a_search_in_text_gives_lines_with_offsets_that_can_be_read_from():
    handle = store(result(LOG))
    offset = LOG.index("line 4321")
    assert page(handle, search="failed")[1] == f"offset {offset}: line 4321 FAILED é😀"
    assert page(handle, offset=offset, limit=9)[1] == "line 4321"
    assert page(handle, search="(.*)")[0].startswith("Matches: 0. ")


def test_a_search_goes_into_a_long_string_and_a_long_line():
    handle = store(result(json.dumps({"content": "a" * 50_000 + "needle" + "b" * 50_000})))
    assert page(handle, search="needle")[1] == f"content offset 49850: {'a' * 150}needle{'b' * 150}"


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (json.dumps(ROWS), {"fields": ["idd"]}, "Did you mean 'id'? The fields there: id, owner, note."),
        (json.dumps(ROWS), {"path": "[2000]"}, "the list has 2,000"),
        (json.dumps(ROWS), {"path": "[0].id[1:]"}, "needs a list"),
        (LOG, {"path": "a"}, "This result is text"),
        (LOG, {"offset": 10**7}, "past the end"),
        (LOG, {"offset": -1}, "takes handle, offset"),
        (LOG, {"page": 2}, "takes handle, offset"),
        (LOG, {"part": "structured"}, "no structured part"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_request_names_its_cause(text, arguments, words):
    answer = results().read({"handle": store(result(text)), **arguments}, whole=False)
    assert answer.is_error
    assert words in answer.text


def test_a_handle_is_useless_to_another_owner_and_is_no_path():
    handle = store(result(LOG), owner="ann")
    assert not results("ann").read({"handle": handle}, whole=False).is_error
    assert results("bob").read({"handle": handle}, whole=False).is_error
    for name in (stored_files()[0].name, str(stored_files()[0]), "\0"):
        assert results("ann").read({"handle": name}, whole=False).is_error


def test_a_handle_expires_with_a_clear_message_and_its_file_is_swept(monkeypatch):
    brief, lasting = store(result(LOG), keep_hours=1), store(result(LOG), keep_hours=3)
    running = results(keep_hours=1)
    later = time.time() + 2 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "expired or is unknown: results are kept for 1 h." in running.read({"handle": brief}, whole=False).text
    assert not results(keep_hours=1).read({"handle": lasting}, whole=False).is_error
    assert len(stored_files()) == 1


def test_past_the_size_cap_the_oldest_results_go_and_one_that_is_too_large_passes_whole():
    capped = results(max_stored_mb=1)
    handles = [capped.shorten(result("x" * 200_000)).text[7:31] for _ in range(12)]
    assert sum(path.stat().st_size for path in stored_files()) <= 2**20
    assert [capped.read({"handle": handles[at]}, whole=False).is_error for at in (0, -1)] == [True, False]
    assert capped.shorten(original := result("x" * 2**21)) is original


def test_a_result_that_is_written_behind_the_reply_is_readable_at_once_and_even_if_the_write_fails():
    quick = Results(ResultSettings(), PrivacySettings(), state=LocalState())
    handles = [quick.shorten(result(LOG)).text[7:31] for _ in range(3)]
    assert not quick.read({"handle": handles[-1]}, whole=False).is_error
    quick.flush()
    assert [whole(handle) for handle in handles] == [LOG] * 3
    (paths.state_dir() / "results").rename(paths.state_dir() / "moved")
    (paths.state_dir() / "results").touch()
    handle = quick.shorten(result(LOG)).text[7:31]
    quick.flush()
    assert quick.read({"handle": handle}, whole=True).text == LOG
    assert quick.shorten(original := result(LOG)) is original


@pytest.mark.parametrize("megabytes", [1, 4])
def test_the_size_cap_also_holds_for_results_that_are_written_behind_the_reply(megabytes):
    quick = Results(ResultSettings(max_stored_mb=megabytes), PrivacySettings(), state=LocalState())
    quick.shorten(result(LOG))
    assert quick.shorten(original := result("x" * megabytes * 2**20)) is original
    handle = quick.shorten(result(text := "x" * megabytes * 700_000)).text[7:31]
    quick.flush()
    assert results().read({"handle": handle}, whole=True).text == text


def test_a_damaged_file_is_an_error_and_not_a_part_of_the_result():
    handle = store(result(LOG))
    (path,) = stored_files()
    expiry = path.stat().st_mtime
    path.write_bytes(path.read_bytes()[:30_000])
    os.utime(path, (expiry, expiry))
    assert results().read({"handle": handle}, whole=False).is_error


def test_a_result_goes_through_whole_when_the_store_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TOOLTARE_HOME", str(tmp_path / "file"))
    original = result(LOG)
    assert results().shorten(original) is original


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_stored_results_are_for_the_owner_alone():
    store(result(LOG))
    (path,) = stored_files()
    assert [stat.S_IMODE(part.stat().st_mode) for part in (path, path.parent)] == [0o600, 0o700]


def test_any_command_deletes_the_results_that_expired_while_no_gateway_ran():
    store(result(LOG)), store(result(LOG))
    expired, kept = stored_files()
    os.utime(expired, (0, time.time() - 3600))
    assert main(["completion", "bash"]) == 0
    assert stored_files() == [kept]


def test_forgetting_deletes_every_stored_result(capsys):
    store(result(LOG)), store(result(LOG), owner="ann")
    assert (main(["forget", "--yes"]), stored_files()) == (0, [])
    assert "2 stored results" in capsys.readouterr().out


@pytest.mark.parametrize(
    "texts",
    [
        ["\n" * 100 + json.dumps(ROWS)],
        [json.dumps([row | {"mean": float("nan")} for row in ROWS])],
        [json.dumps([row | {"cut": "\ud83d"} for row in ROWS])],
        [json.dumps({"data": {"rows": ROWS}})],
        [json.dumps(row) for row in ROWS],
    ],
    ids=["blank lines first", "NaN", "half an emoji", "wrapped twice", "a block for each record"],
)
def test_json_as_servers_really_send_it_has_a_shape_and_fields(texts):
    original = ToolResult.of({"content": [{"type": "text", "text": text} for text in texts]})
    assert "list[{id: int" in results().shorten(original).text
    handle = store(original)
    assert json.loads(whole(handle, fields=["id"])) == [{"id": row["id"]} for row in ROWS]
    assert whole(handle) == "\n".join(texts)


@pytest.mark.parametrize("text", ["\n".join(map(json.dumps, ROWS)), json.dumps({"file": json.dumps(ROWS)})], ids=len)
def test_a_search_finds_letters_that_are_written_as_escapes(text):
    assert page(store(result(text)), search="ZOË")[0].startswith("Matches: 4.")


@pytest.mark.parametrize("text", [f"[{'9' * 30_000}]", "[" * 1400 + f'"{"9" * 30_000}"' + "]" * 1400], ids=len)
def test_json_that_python_cannot_take_apart_can_still_be_paged(text):
    handle = store(result(text))
    assert re.match("Matches: 0|This data is nested too deeply", page(handle, search="8", path="[0]")[0])
    assert whole(handle) == text
