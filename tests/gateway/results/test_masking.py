"""Private values become placeholders for the model, and values again for a server."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tooltare.errors import TooltareError
from tooltare.gateway.protocol.result import ToolResult
from tooltare.gateway.results.results import Results
from tooltare.settings import PrivacySettings, ResultSettings

KINDS = ("email", "phone", "card", "iban", "secret")
PLACEHOLDER = re.compile(r"\[([A-Z]+)_[0-9a-f]{10}\]")
# Made up, and assembled here so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2" * 9
KEY = "\n".join(["-----BEGIN RSA PRIVATE " + "KEY-----", "QUJD" * 16, "REVG" * 16, "-----END RSA PRIVATE KEY-----"])


def masking(kinds=KINDS, owner="", **settings):
    return Results(ResultSettings(**settings), PrivacySettings(mask=kinds), owner)


def shown(results, text, server="crm"):
    return results.mask(ToolResult.saying(text), server).text


def kinds_in(text):
    return PLACEHOLDER.sub(r"<\1>", text)


@pytest.mark.parametrize(
    ("kind", "before", "value", "after"),
    [
        ("EMAIL", "Write to ", "ann.lee+crm@mail.example.co.uk", "."),
        ("EMAIL", "'", "o'neil@example.com", "'"),
        ("EMAIL", "<mailto:", "émile@bücher.example", ">"),
        ("EMAIL", "?to=", "ann%40example.com", "&x=1"),
        ("EMAIL", "{'body': 'Hi\\n", "ann@example.com", "\\nBye'}"),
        ("EMAIL", "请联系", "ann@example.com", "谢谢"),
        ("PHONE", "call ", "+1 (202) 555-0143", " 2025-01-02"),
        ("PHONE", "", "+44 20 7946 0018", ", thanks"),
        ("PHONE", "C-1,", "+49 30 23125012", ",Acme"),
        ("PHONE", "", "+33 1 99 00 12 05", " 2025-01-02"),
        ("PHONE", "(", "+12025550143", ")"),
        ("PHONE", "at ", "(202) 555-0143", "."),
        ("PHONE", "7,", "202-555-0143", ",8"),
        ("PHONE", "ring ", "020 7946 0018", ""),
        ("PHONE", "Mobile: ", "2025550143", ""),
        ("PHONE", "电话", "+86 138 0013 8000", "。"),
        ("CARD", "card ", "4111 1111 1111 1111", " 12/29"),
        ("CARD", "", "5555-5555-5555-4444", ""),
        ("CARD", "amex=", "378282246310005", ""),
        ("IBAN", "to ", "DE89 3704 0044 0532 0130 00", " EUR"),
        ("IBAN", "", "BE68 5390 0754 7034", " 2025"),
        ("IBAN", "IBAN:", "GB82WEST12345698765432", "."),
        ("SECRET", "use ", TOKEN, " now"),
        ("SECRET", "", "AKIA" + "IOSFODNN7EXAMPLE", ""),
        ("SECRET", "key:\n", KEY, "\nend"),
        ("SECRET", "cut short: ", KEY.rpartition("\n")[0], ""),
        ("SECRET", "postgres://app:", "s3cr3t-pw", "@db.example.com/app"),
        ("SECRET", "Authorization: Bearer ", "abc123def456ghi789", ""),
        ("SECRET", "DB_PASSWORD=", "swordfish", "\nPORT=1"),
        ("SECRET", "DB_PASSWORD=", "p@ss(w;rd&1", "\nPORT=1"),
        ("SECRET", "{'api_key': '", "k-12345678", "'}"),
        ("SECRET", 'password = "', "two words", '"'),
        ("SECRET", "https://example.com/?access_token=", "abc123def456", "&page=2"),
    ],
)
def test_a_private_value_is_replaced_and_comes_back_exactly(kind, before, value, after):
    results = masking()
    text = before + value + after
    masked = shown(results, text)
    assert kinds_in(masked) == f"{before}<{kind}>{after}"
    assert results.restore({"text": masked}, "crm") == {"text": text}
    assert shown(results, masked) == masked
    assert json.loads(shown(results, json.dumps([text]))) == [masked]


@pytest.mark.parametrize(
    "text",
    [
        "2025-01-02 10:20:30, 2025-01-02T10:20:30+02:00, 02-01-2025 10:20, [02/Jan/2025:00:00:00 +0000] 200 5120",
        "ids 1740960000.000012 1740960000123 2025550143 9007199254740993 OPP-0003 00Q5f000001abcXYZ",
        "550e8400-e29b-41d4-a716-446655440000 and 4111111111111112 and 0.4111111111111111",
        "192.168.100.200, v1.2.3, +37.774929 -122.419416, $1,234,567.89, +250 000, 100 200 3000",
        "react@18.2.0, @alice, icon@2x.png, git@github.com:org/repo.git, @app.route",
        "DE00 3704 0044 0532 0130 00 and da39a3ee5e6b4b0d3255bfef95601890afd80709",
        "token = self.token; connect(password=password); secret = load_secret(); password: str",
        "Password: choose a long one. API_KEY=${API_KEY} password=**** Bearer authentication is used",
        "task-management-and-planning-tools, sk-learn-compatible-estimators",
        '{"next_page_token": "abc123def456", "max_tokens": 40000000, "password": {"type": "string"}, "n": 1.10}',
    ],
)
def test_ordinary_data_is_left_alone(text):
    assert shown(masking(), text) == text


def test_nothing_is_masked_by_default_and_each_kind_is_chosen_by_itself():
    original = ToolResult.saying(f"ann@example.com {TOKEN}")
    assert masking(()).mask(original, "crm") is original
    assert kinds_in(masking(("secret",)).mask(original, "crm").text) == "ann@example.com <SECRET>"


def test_every_field_of_a_result_is_masked_but_media_are_not_touched():
    image = {"type": "image", "data": "QUJD" * 2000 + "/AKIA" + "IOSFODNN7EXAMPLE/", "mimeType": "image/png"}
    resource = {"type": "resource", "resource": {"uri": "mailto:ann@example.com", "text": "ann@example.com"}}
    original = {
        "content": [image, resource],
        "structuredContent": {"ann@example.com": {"data": "ann@example.com"}, "copy": image},
        "_meta": {"by": "ann@example.com"},
    }
    masked = masking().mask(ToolResult.of(original), "crm").to_dict()
    assert json.loads(kinds_in(json.dumps(masked))) == json.loads(
        json.dumps(original).replace("ann@example.com", "<EMAIL>")
    )


def test_in_json_a_key_gives_its_value_away():
    data = {
        "copy": 'hu"nter2!',
        "password": 'hu"nter2!',
        "env": [{"name": "DB_PASSWORD", "value": "letmein"}],
        "phones": ["2025550143", 2025550144],
        "card": 4111111111111111,
        "nested": json.dumps({"apiKey": "abcd1234efgh"}),
    }
    assert json.loads(kinds_in(shown(masking(), json.dumps(data)))) == {
        "copy": "<SECRET>",
        "password": "<SECRET>",
        "env": [{"name": "DB_PASSWORD", "value": "<SECRET>"}],
        "phones": ["<PHONE>", "<PHONE>"],
        "card": "<CARD>",
        "nested": '{"apiKey": "<SECRET>"}',
    }


PIECES = ["ann@example.com", TOKEN, "password", ": ", "=", '"', "'", "\\", "\n", "n", "é", "+44 20 7946 0018", " "]
STRINGS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(st.lists(STRINGS | st.integers() | st.dictionaries(st.just("note"), STRINGS)), st.booleans())
def test_masked_json_stays_json_and_restores_to_the_same_data(data, escaped):
    results = masking()
    masked = json.loads(shown(results, json.dumps(data, ensure_ascii=escaped)))
    assert results.restore({"data": masked}, "crm") == {"data": data}


def test_a_placeholder_is_the_same_after_a_restart_but_not_for_another_owner():
    first, again, other = (masking(owner=owner).mask_text("ann@example.com") for owner in ("a", "a", "b"))
    assert first == again != other


def test_colliding_placeholders_still_stand_for_one_value_each(monkeypatch):
    monkeypatch.setattr("tooltare.gateway.results.vault.DIGITS", 1)
    assert len(set(shown(masking(), " ".join(f"u{n}@example.com" for n in range(100))).split())) == 100


def test_placeholders_are_restored_at_any_depth_and_without_their_brackets():
    results = masking()
    email = shown(results, "ann@example.com")
    arguments = {"to": [email.strip("[]")], "by": {email: 1}, "n": 2}
    assert results.restore(arguments, "chat") == {"to": ["ann@example.com"], "by": {"ann@example.com": 1}, "n": 2}


def test_an_unknown_placeholder_is_refused_unless_a_server_wrote_it():
    results, text = masking(), "[EMAIL_0123456789]"
    with pytest.raises(TooltareError, match="mistyped or from before a restart"):
        results.restore({"to": text}, "crm")
    assert results.restore({"to": shown(results, text)}, "crm") == {"to": text}


def test_a_secret_goes_only_to_the_server_that_it_came_from():
    results = masking()
    placeholder = shown(results, TOKEN, "vault")
    assert results.restore({"key": placeholder}, "vault") == {"key": TOKEN}
    for sent in (placeholder, f"from a script: {TOKEN}"):
        with pytest.raises(TooltareError, match="came from vault and may not go to chat") as refusal:
            results.restore({"text": [sent]}, "chat")
        assert TOKEN not in str(refusal.value)


def test_a_script_gets_the_values_of_its_placeholders_but_no_secret():
    results = masking()
    email, secret = shown(results, f"ann@example.com {TOKEN}").split()
    assert results.literals(f"find({email!r}, {secret!r})") == {email: "ann@example.com"}


@pytest.mark.parametrize("write", [str, lambda value: repr([value]), lambda value: json.dumps(value) + " ok"])
@pytest.mark.parametrize(
    ("key", "value"), [("password", "hunter2-x"), ("password", "a\\b'\"é-123"), ("phone", "2025550143"), ("k", KEY)]
)
def test_what_a_script_received_is_masked_when_it_prints_it_without_its_name(key, value, write):
    results = masking()
    results.observe(ToolResult.saying(json.dumps({key: value})), "crm")
    masked = results.mask_text(write(value))
    assert PLACEHOLDER.sub("@", masked) == write("@")
    assert results.restore({"v": PLACEHOLDER.search(masked)[0]}, "crm") == {"v": value}


def test_previews_and_pages_are_masked_before_they_are_cut_and_scripts_see_real_values():
    text = "hunter2-x " + " ".join(f"person{n}@example.com" for n in range(2000))
    results = masking()
    results.observe(ToolResult.saying('{"password": "hunter2-x"}'), "vault")
    notice = results.shorten(results.mask(ToolResult.saying(text), None)).text
    request = {"handle": re.search(r"res_\w+", notice)[0]}
    restarted = masking()
    pages = [restarted.read(request | {"offset": offset, "limit": 45}, whole=False).text for offset in (0, 5, 27)]
    assert not re.search("person|example|hunter", "".join([notice, *pages]))
    assert restarted.read(request | {"search": "person7"}, whole=False).text.startswith("Matches: 0")
    assert restarted.read(request | {"search": "person7@example.com"}, whole=False).text.startswith("Matches: 1.")
    assert restarted.restore({"v": PLACEHOLDER.search(pages[0])[0]}, "vault") == {"v": "hunter2-x"}
    assert restarted.read(request, whole=True).text == text


def test_a_result_that_was_stored_before_masking_was_on_is_masked_when_read():
    handle = re.search(r"res_\w+", masking(()).shorten(ToolResult.saying("ann@example.com " * 2000)).text)[0]
    assert "example" not in masking().read({"handle": handle}, whole=False).text


@pytest.mark.parametrize(
    "piece", ["a", "1", "1 ", "@", "a@", "a.", "\\", "sk-", "eyJ", "://a:", "password='", "token=", "Bearer ", "-"]
)
def test_a_long_run_of_near_misses_is_masked_in_linear_time(piece):
    """Quadratic time would run into the suite's timeout."""
    assert "ann" not in masking().mask_text(piece * (300_000 // len(piece)) + "\n ann@example.com")


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"content": text})], ids=["file", "file in JSON"])
def test_a_json_file_is_written_back_as_it_was_read(wrap):
    data = {"private_key": f"{KEY}\n", "password": 'a"b\\c9xyz', "card": 4111111111111111, "to": "a\nann@example.com"}
    results, file = masking(), wrap(json.dumps(data, indent=2))
    masked = shown(results, file)
    assert PLACEHOLDER.findall(masked) == ["SECRET", "SECRET", "CARD", "EMAIL"]
    assert results.restore({"text": masked}, "crm") == {"text": file}


def test_an_escape_in_source_code_is_written_back_as_it_was_read():
    results, source = masking(), 'to = "\\u00e9mile@example.com"'
    assert results.restore({"text": shown(results, source)}, "crm") == {"text": source}


def test_a_plain_password_is_masked_in_errors_and_script_output_but_is_only_a_word_in_other_data():
    results = masking()
    shown(results, '{"password": "swordfish"}')
    error = results.mask(ToolResult.saying('"swordfish" is not an integer', is_error=True), "crm")
    assert kinds_in(error.text) == '"<SECRET>" is not an integer'
    assert kinds_in(shown(results, "swordfish swordfishes", None)) == "<SECRET> swordfishes"
    assert shown(results, "grilled swordfish") == "grilled swordfish"
    assert results.restore({"dish": "swordfish"}, "menu") == {"dish": "swordfish"}


def test_a_phone_number_with_no_break_spaces_is_masked_where_a_script_prints_them_as_escapes():
    results, number = masking(["phone"]), "+33 1 99 00 12 34".replace(" ", "\xa0")
    placeholder = shown(results, number)
    assert shown(results, f"{number!r} sent", None) == f"'{placeholder}' sent"


def test_the_refusal_of_an_unknown_placeholder_does_not_let_it_through_the_second_time():
    results = masking()
    for _ in range(2):
        with pytest.raises(TooltareError, match="mistyped") as refusal:
            results.restore({"to": "[EMAIL_0123456789]"}, "crm")
        results.mask(ToolResult.saying(str(refusal.value), is_error=True), "crm")
