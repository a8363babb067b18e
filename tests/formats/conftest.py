import pytest


@pytest.fixture
def write(tmp_path):
    """`write(name, content)` makes a scratch file of text or bytes, and returns its path."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
