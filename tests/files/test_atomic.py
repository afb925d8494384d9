import os
import subprocess
import sys

import pandas as pd
import pytest

import geoknn as gk
from geoknn.errors import OutputError
from geoknn.files.atomic import check_outputs, replacing, together

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_outputs_appear_together_or_not_at_all(failure, saved, tmp_path):
    def write_both():
        for name in ("a.txt", "b.txt"):
            with replacing(tmp_path / name) as draft:
                draft.write_text("new")

    saved("old", "a.txt")
    with pytest.raises(failure), together():
        write_both()
        raise failure
    assert contents(tmp_path) == {"a.txt": "old"}
    with together():
        write_both()
    assert contents(tmp_path) == {"a.txt": "new", "b.txt": "new"}


def test_a_failed_rename_undoes_the_earlier_ones(saved, tmp_path):
    saved("old", "a.txt")
    with pytest.raises(OutputError, match=r"c\.txt"), together():
        for name in ("a.txt", "b.txt", "c.txt"):
            with replacing(tmp_path / name) as draft:
                draft.write_text("new")
        (tmp_path / "c.txt").mkdir()
    (tmp_path / "c.txt").rmdir()
    assert contents(tmp_path) == {"a.txt": "old"}


@on_posix
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "gpkg", "geojson", "shp", "fgb"])
def test_a_full_disk_leaves_the_earlier_file(suffix, saved, tmp_path, monkeypatch):
    import resource

    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # The limit would cut those files too.
    path = saved("old", f"out.{suffix}")
    frame = pd.DataFrame({"lat": [n / 97 for n in range(3000)], "lon": 2.5})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OutputError, match="intact"):
            gk.write(frame, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == {path.name: "old"}


def test_a_process_that_dies_leaves_the_earlier_file(saved):
    path = saved("old")
    script = (
        "import os, sys; from geoknn.files.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft: draft.write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 9
    assert path.read_text() == "old"


@on_posix
def test_links_and_permissions_are_kept(saved, tmp_path):
    private = saved("old")
    private.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(private)
    gk.write(pd.DataFrame({"a": [1]}), tmp_path / "link.csv")
    assert private.read_text() == "a\n1\n"
    assert private.stat().st_mode & 0o777 == 0o600


def test_a_pipe_gets_csv(capsys):
    gk.write(pd.DataFrame({"a": [1]}), "-")
    assert capsys.readouterr().out == "a\n1\n"


@pytest.mark.parametrize(
    ("outputs", "fault"),
    [
        (["parts/../in.csv"], "overwrite the input"),
        (["parts/more.parquet"], "overwrite the input"),
        (["out.csv", "./out.csv"], "two outputs"),
        (["out.docx"], "which format"),
        ([("map.csv", (".html", ".png"))], r"\.html or \.png"),
        (["nowhere/out.csv"], "no folder 'nowhere'"),
        (["parts"], "is a folder"),
    ],
)
def test_bad_outputs_are_refused_beforehand(outputs, fault, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    inputs = [saved("a", "in.csv"), "parts", "-", None]
    check_outputs(["out.CSV", "-", None, ("model", None), (None, (".html",))], inputs)
    with pytest.raises(gk.GeoKNNError, match=fault):
        check_outputs(outputs, inputs)
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "parts"}
