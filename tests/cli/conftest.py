import pytest

from clnn.cli import main
from tests.cli.table import TABLE


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds table.csv, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)

    def run(line, status=0):
        try:
            assert main(line.split()) == status
        except SystemExit as stop:
            assert stop.code == status
        return capsys.readouterr()

    return run
