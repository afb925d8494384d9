import io
from dataclasses import dataclass

import pandas as pd
import pytest

from geoknn.cli import main


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str

    def table(self, **options):
        """The CSV on stdout."""
        return pd.read_csv(io.StringIO(self.stdout), **options)


@pytest.fixture
def geoknn(tmp_path, monkeypatch, capsys):
    """Run a command in this process, from `tmp_path`, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments, code=0, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        result = Run(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.code == code, result.stderr
        return result

    return run


@pytest.fixture
def refused(geoknn, tmp_path):
    """Run a command that must exit 2 with one message and change no file; gives the message."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(*arguments, **options):
        before = contents()
        result = geoknn(*arguments, code=2, **options)
        assert result.stdout == ""
        assert result.stderr.count("Error: ") == 1
        assert contents() == before
        return result.stderr.partition("Error: ")[2]

    return run
