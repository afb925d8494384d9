"""The examples of each page and each docstring run, in a folder that has the samples.

A tutorial's pictures are what its examples draw. With REDRAW=1, they replace those in the docs.
"""

import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("geoknn/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


def examples(page: Path) -> list[tuple[str, str]]:
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page: Path, tmp_path: Path) -> None:
    shutil.copytree(ROOT / "data", tmp_path / "data")
    script = [
        code if kind == "python" else f"__import__('subprocess').check_call({_shell(code)!r})"
        for kind, code in examples(page)
    ]
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=tmp_path, check=True)
    for picture in re.findall(r"!\[.*\]\(([\w.-]+)\)", page.read_text("utf-8")):
        if page.parent.name == "tutorials":
            assert (tmp_path / picture).exists()
            if os.environ.get("REDRAW"):
                shutil.copy(tmp_path / picture, page.parent)


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples_run(
    module: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.testmod(importlib.import_module(module), optionflags=flags, verbose=False)
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page: Path) -> None:
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def _shell(code: str) -> list[str]:
    return ["bash", "-e", "-o", "pipefail", "-c", code]
