"""Data that a script only passes on arrives as it left."""

import json
import random

import msgspec
import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")

PIECES = [
    "3.10",
    "1e5",
    "-0",
    "true",
    "null",
    '"q"',
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "é",
    "😀",
    "\u2028",
    "\\n",
    "\ufeff",
]
PIECES += ["[", "]", "{", "}", ",", "007", "12e345", "NaN", '{"a": 1.50}', "[ 1 ,2]", "{}", '{"a":1,"a":2}']


def number(chance):
    def digits(most):
        return "".join(chance.choices("0123456789", k=chance.randint(1, most)))

    whole = chance.choice(["", "-"]) + str(int(digits(chance.choice([1, 3, 30]))))
    fraction = chance.choice(["", ".0", f".{digits(3)}", f".{digits(30)}"])
    return whole + fraction + chance.choice(["", "", chance.choice(["e", "E", "e+", "e-", "E-0"]) + digits(3)])


@pytest.mark.parametrize("seed", range(60))
async def test_any_text_is_copied_exactly(desk, seed):
    chance = random.Random(seed)
    desk.file = "".join(chance.choices(PIECES, k=chance.choice([1, 1, 2, 3, 8])))
    await desk.output(
        "await test_lab.save(body=await test_lab.read())\nawait test_lab.save(body=await test_lab.read.text())"
    )
    assert [arguments for name, arguments in desk.calls if "save" in name] == [{"body": desk.file}] * 2


@pytest.mark.parametrize("seed", range(20))
async def test_any_json_number_is_passed_on_dumped_and_printed_with_its_digits(desk, seed):
    chance = random.Random(seed)
    numbers = [number(chance) for _ in range(chance.choice([1, 1, 40]))] + [["1"], ["-0", "9" * 5000]][seed == 0]
    desk.file = f"[{', '.join(numbers)}]"
    code = (
        "rows = await test_lab.read()\nawait test_lab.echo(value=rows[:], cursor=json.dumps(rows))\nprint(rows)\nrows"
    )
    assert await desk.output(code) == f"{desk.file}\n{desk.file}"
    sent = desk.calls[-1][1]
    assert (msgspec.json.encode(sent["value"]).decode(), sent["cursor"]) == (desk.file.replace(" ", ""), desk.file)


async def test_a_number_that_keeps_its_digits_still_computes_and_copies(desk):
    desk.file = '{"price": 19.90}'
    code = (
        "import copy\nprice = copy.deepcopy(await test_lab.read())['price']\nprice, round(price * 2, 2), price == 19.9"
    )
    assert await desk.output(code) == "(19.90, 39.8, True)"


async def test_a_decimal_is_sent_with_all_its_digits(desk):
    await desk.output("from decimal import Decimal\nawait test_lab.echo(value=Decimal('0.12345678901234567890'))")
    assert msgspec.json.encode(desk.calls[0][1]) == b'{"value":0.12345678901234567890}'


async def test_a_json_file_is_its_own_text_again_wherever_a_string_is_wanted_unless_it_was_changed(desk):
    desk.file = json.dumps({"a": [1, 2]}, indent=4) + "\n"
    await desk.output(
        "data = await test_lab.read()\nawait test_lab.save(files=[{'body': data}])\n"
        "data['a'].pop()\nawait test_lab.save(body=data)"
    )
    assert [arguments for _, arguments in desk.calls[1:]] == [{"files": [{"body": desk.file}]}, {"body": {"a": [1]}}]


async def test_files_that_hold_equal_data_each_keep_their_own_text(desk):
    texts = ['{"a": 1}', '{"a":1}\n', '{ "a":1 }']
    await desk.output(
        f"replies = (test_lab.reply(result={{'content': [{{'type': 'text', 'text': one}}]}}) for one in {texts!r})\n"
        "files = await asyncio.gather(*replies)\n"
        "await test_lab.save(body=files[0])\nawait test_lab.save(files=[{'body': one} for one in files])"
    )
    sent = [arguments for _, arguments in desk.calls[3:]]
    assert sent == [{"body": texts[0]}, {"files": [{"body": one} for one in texts]}]


async def test_treating_parsed_json_as_text_is_answered_with_the_way_to_the_text(desk):
    desk.file = "[1]"
    assert "await server.tool.text(" in await desk.error("(await test_lab.read()).splitlines()")


@pytest.mark.parametrize(
    ("text", "code", "printed"),
    [
        ("4", "x * 10, 1 + x, x > 3, x == 4, len(range(x)), f'{x:.1f}|{x}'", "(40, 5, True, True, 4, '4.0|4')"),
        ("3.10\n", "'v' + x.strip(), x + '!', x == '3.10\\n', round(x)", "('v3.10', '3.10\\n!', True, 3)"),
        ("false", "'yes' if x else 'no', x in {'false'}", "('no', True)"),
    ],
)
async def test_a_text_that_is_a_number_or_a_truth_value_is_a_string_that_also_computes(desk, text, code, printed):
    desk.file = text
    assert await desk.output(f"x = await test_lab.read()\n{code}") == printed


async def test_a_text_that_is_a_number_is_sent_as_one_where_a_number_is_wanted(desk):
    desk.file = "7"
    await desk.output("x = await test_lab.read()\nawait crm.query(soql=x, limit=x)")
    assert desk.calls[-1] == ("crm.query", {"soql": "7", "limit": 7})
