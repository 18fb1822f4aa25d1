import json

import pytest
from typer.testing import CliRunner

from certest.cli.main import app


class Command:
    """Runs `certest` in this process, in the test's folder."""

    def run(self, line, *more):
        return CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)

    def __call__(self, line, *more):
        result = self.run(line, *more)
        assert result.exit_code == 0, result.stderr
        return " ".join(result.stdout.split())

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json"))

    def error(self, line, *more):
        result = self.run(line, *more)
        assert (result.exit_code, result.stdout) == (1, "")
        assert result.stderr.startswith("Error: ")
        assert result.stderr.count("\n") == 1
        return result.stderr


@pytest.fixture
def certest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
