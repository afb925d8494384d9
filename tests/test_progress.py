import io
import sys

import pytest

from geoknn import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


Notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


def shown_on(stream, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stderr := stream())
    with progress.task("Valuing homes", 4) as advance:
        advance(2)
    return stderr.getvalue()


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_only_long_work_gets_a_bar(stream, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_S", 3600)
    assert shown_on(stream, monkeypatch) == ""
    monkeypatch.setattr(progress, "DELAY_S", 0)
    assert "Valuing homes" in shown_on(stream, monkeypatch)
    with progress.reporting(progress.silent):
        assert shown_on(stream, monkeypatch) == ""


def test_a_log_gets_none(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_S", 0)
    assert shown_on(io.StringIO, monkeypatch) == ""
