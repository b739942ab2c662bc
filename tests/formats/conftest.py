import pytest

import clnn


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads text or bytes as the dataset table.csv."""
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(content, *arguments, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return clnn.read_dataset(path, *arguments, **options)

    return read
