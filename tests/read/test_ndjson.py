"""Whatever polars parses in bulk must be exactly what a parser of single lines gives."""

import json
import random

import orjson
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steplog.read import ndjson

KEYS = ["loss", "n", "on", "note", "in", "^a.*$", "*", "a,b", 'q"', "é", "a:b", "", "x\\"]
STRINGS = ["1", "1e-7", "true", "null", "[1]", '{"a": 1}', '"', 'a":null', ":null", "\\", "é\n", ""]
ODD = [None, 1, 2.5, 1e300, True, 2**63 + 1, -(2**63), float("nan"), [1], ["a"], [{"n": None}], {}]
ODD += [{"a": 1}, {"a": None}, {"n": None}, {"a": {}}, "\ud800", "\udc00x", "\0", *STRINGS]


def usual(rng, key):
    others = {"n": rng.randrange(9), "on": rng.random() < 0.5, "note": "a, b: c"}
    return (others | {"in": {"a": rng.random(), "n": {"": "deep"}}}).get(key, rng.random())


def line(rng, keys, oddness, separators):
    fields = {key: rng.choice(ODD) if rng.random() < oddness else usual(rng, key) for key in keys}
    if rng.random() < oddness:
        fields[rng.choice(KEYS)] = rng.choice(ODD)
    if rng.random() < 3 * oddness:
        fields[keys[0]] = None
    text = json.dumps(fields, separators=separators).encode()
    if rng.random() < oddness / 3:
        cut, again = rng.randrange(len(text)), json.dumps({rng.choice(keys): rng.choice(ODD)})
        twice = text[:-1] + b"," + again[1:].encode()
        broken = [text[:cut] + extra + text[cut:] for extra in (b"\xff", b"\r", b"\0", b"}")]
        text = rng.choice([text[:cut], b"", b"[%b]" % text, b"7", b" " + text, twice, *broken])
    return text


def leaves(fields, above=()):
    for key, value in fields.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*above, key))
        elif value is not None:
            yield (*above, key), value


def assert_exact(lines, ending=b"\n"):
    """Gives the share of the lines that were parsed in bulk."""
    chunk = b"".join(each + ending for each in lines)
    parsed = ndjson.parse(chunk)
    rest = parsed.rest
    assert all(text == (lines[number] + ending[:-1]).removesuffix(b"\r") for number, text in rest)
    seen = [number for number, _ in rest]
    for numbers, columns in parsed.tables:
        cells = {path: column.to_list() for path, column in columns.items()}
        for row, number in enumerate(numbers):
            expected = {
                path: float(value) if type(value) is int and is_float(columns, path) else value
                for path, value in leaves(orjson.loads(lines[number]))
            }
            found = {path: own[row] for path, own in cells.items() if own[row] is not None}
            assert repr(sorted(found.items())) == repr(sorted(expected.items()))
        seen += numbers.to_list()
    assert (sorted(seen), parsed.lines) == (list(range(len(lines))), len(lines))
    return 1 - len(rest) / len(lines)


def is_float(columns, path):
    return path in columns and columns[path].dtype == pl.Float64


@given(
    st.integers(),
    st.lists(st.sampled_from(KEYS), min_size=1, max_size=5, unique=True),
    st.sampled_from([0, 0.002, 0.02, 0.1]),
    st.sampled_from([(",", ":"), (", ", ": ")]),
    st.sampled_from([b"\n", b"\r\n"]),
)
@settings(max_examples=40)
def test_any_lines_are_parsed_exactly_or_left_over(seed, keys, oddness, separators, ending):
    rng = random.Random(seed)
    assert_exact([line(rng, keys, oddness, separators) for _ in range(600)], ending)


def test_no_odd_value_in_any_column_is_dropped_or_coerced():
    row = {"loss": 0.5, "n": 1, "on": True, "note": "hi", "in": {"a": 0.5}, "maybe": None}
    valid = [odd for odd in ODD if odd == odd and odd != "\udc00x"]  # polars refuses those
    odd = [json.dumps(row | {key: value}).encode() for key in [*row, "new"] for value in valid]
    odd += [b'{"n": 1, "n": null}', b'{"n": 1, "n": 2}', b'{"note": 5, "new": 1}', b"{}"]
    usual = [json.dumps(row).encode()] * 100
    for start in range(0, len(odd), 50):
        assert assert_exact(usual * 3 + odd[start : start + 50] + usual * 3) > 0.9


@pytest.mark.parametrize("value", [0.5, 7, True, None, 'say "hi",\n', {"a": {"b": 1}}])
@pytest.mark.parametrize("stray", [b'{"val": 1}', b'{"loss": NaN}', b"", b'{"lo', b"\xff"])
def test_ordinary_lines_are_parsed_in_bulk_beside_a_stray_one(value, stray):
    lines = [json.dumps({"step": n, "loss": n / 7, "x": value}).encode() for n in range(300)]
    assert assert_exact([stray, *lines, stray]) == 1 - 2 / 302


def test_columns_come_in_the_order_of_their_first_values():
    lines = [b'{"b":1,"late":null,"a":{"y":2.5,"x":"s"}}\n', b'{"late":true,"b":2}\n'] * 300
    ((_, columns),) = ndjson.parse(b"".join(lines)).tables
    assert [(path, column.dtype) for path, column in columns.items()] == [
        (("b",), pl.Int64),
        (("a", "y"), pl.Float64),
        (("a", "x"), pl.String),
        (("late",), pl.Boolean),
    ]
