import pytest

from pipeline.formats.yaml_text import load_documents
from topics.errors import InputError


def test_keys_are_text_and_values_follow_yaml_1_2():
    text = "{no: no, 007: 007, 1.10: 1.10, true: true, ~: ~, time: 12:30, day: 2024-01-02, big: 2e3, q: '4'}"
    [document] = load_documents(text, "f")
    assert document == {
        "no": "no",
        "007": "007",
        "1.10": 1.1,
        "true": True,
        "~": None,
        "time": "12:30",
        "day": "2024-01-02",
        "big": 2000,
        "q": "4",
    }


def test_empty_documents_are_dropped():
    assert load_documents("---\n# nothing\n---\na: 1\n---\n[]\n---\n", "f") == [{"a": 1}, []]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_ends(encoding):
    assert load_documents("a: é\r\nb:\r\n  - 1\r\n".encode(encoding), "f") == [{"a": "é", "b": [1]}]


def test_json_indented_with_tabs():
    assert load_documents('{\n\t"a": {\n\t\t"b":[1,null]\n\t}\n}', "f") == [{"a": {"b": [1, None]}}]


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later():
    [document] = load_documents("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", "f")
    assert document["c"] == {"x": 3, "y": 1, "z": 2}


def test_every_repeated_key_is_named_with_its_lines():
    with pytest.raises(InputError) as caught:
        load_documents("a: 1\nb: {1: x, '1': y}\na: 2\n", "f")
    assert str(caught.value).splitlines() == [
        "f:2: the key '1' is repeated (first on line 2); keep one",
        "f:3: the key 'a' is repeated (first on line 1); keep one",
    ]


def doubling(levels):
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, levels))


def deepening(levels):
    return "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, levels))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:\n\tb: 1", r"f:2: not valid YAML.*not tabs"),
        ("a: [1, 2\nb: 3", "f:2: not valid YAML"),
        (b"a: caf\xe9\n", "save it as UTF-8"),
        ("a: !!python/object:os.system x", "f:1: the tag"),
        ("? [a]\n: 1", "a key must be text"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: {<<: 3}", "<< takes a map"),
        pytest.param("[" * 100 + "]" * 100, "nested more than 64", id="deep"),
        pytest.param(doubling(40), "aliases expand to more than", id="doubling"),
        pytest.param(deepening(100), "aliases nest more than 64", id="deepening"),
    ],
)
def test_refusals(text, expected):
    with pytest.raises(InputError, match=expected):
        load_documents(text, "f")


def test_a_routes_variable_without_quotes_is_explained():
    with pytest.raises(InputError, match=r"c\.yaml:2: .*quote text that begins with %"):
        load_documents("routes:\n  - queue: %user\n", "c.yaml")
