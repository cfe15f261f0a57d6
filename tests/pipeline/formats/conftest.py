from textwrap import dedent

import pytest

from pipeline.formats import load_config
from topics.errors import InputError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load this text as a file."""
    monkeypatch.chdir(tmp_path)

    def load(text, name="c.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode())
        return load_config(path.relative_to(tmp_path))

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, name="c.yaml"):
        with pytest.raises(InputError) as caught:
            load(text, name)
        return str(caught.value)

    return refusal
