"""Each run is a new process that calls a kernel from a stand-in for an installed package."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's cache folders")

SOURCE = """
__name__ = "geoknn.example"
import sys; sys.modules[__name__] = sys.modules["__main__"]
from geoknn.search.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), double(0.5))
"""


@pytest.fixture
def run(tmp_path):
    for folder in ("package", "tmp"):
        (tmp_path / folder).mkdir()
    (tmp_path / "package" / "example.py").write_text(SOURCE)
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    folders = {"XDG_CACHE_HOME": tmp_path / "home", "TMPDIR": tmp_path / "tmp"}

    def run(expected="42 1.0"):
        command = [sys.executable, tmp_path / "package" / "example.py"]
        done = subprocess.run(command, env=kept | folders, capture_output=True, text=True)
        assert done.stdout == f"{expected}\n", done.stderr
        return done.stderr

    return run


def block(*folders):
    """A file in a folder's place makes it unwritable, even for root."""
    for folder in folders:
        folder.touch()


@pytest.mark.parametrize(
    ("blocked", "cache"),
    [([], "package"), (["package/__pycache__"], "home"), (["package/__pycache__", "home"], "tmp")],
)
def test_compilation_is_announced_and_happens_once(run, tmp_path, blocked, cache):
    block(*(tmp_path / folder for folder in blocked))
    [notice] = run().splitlines()
    assert "Compiling" in notice
    assert "happens once" in notice
    assert run() == ""
    assert {path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbi")} == {cache}
    assert all(folder.stat().st_mode & 0o077 == 0 for folder in (tmp_path / "tmp").iterdir())


@pytest.mark.parametrize(("pattern", "kept_bytes"), [("*.nbi", 0), ("*.nbc", 40)])
def test_a_damaged_cache_is_compiled_again_and_mended(run, tmp_path, pattern, kept_bytes):
    run()
    for path in tmp_path.rglob(pattern):
        path.write_bytes(path.read_bytes()[:kept_bytes])
    assert "Compiling" in run()
    assert run() == ""


def test_a_full_disk_neither_fails_a_run_nor_revives_older_code(run, tmp_path):
    example = tmp_path / "package" / "example.py"
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    example.write_text(SOURCE.replace("2 * x", "3 * x"))
    run(expected="63 1.5")
    example.write_text(limit + SOURCE)  # The index fits, and the code does not.
    assert "Compiling" in run()
    assert "Compiling" in run()


def test_a_folder_that_others_can_write_to_is_never_the_cache(run, tmp_path):
    block(tmp_path / "package" / "__pycache__", tmp_path / "home")
    shared = tmp_path / "tmp" / f"geoknn-cache-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert "Set NUMBA_CACHE_DIR" in run()
    assert not list(shared.iterdir())
