"""Outputs that appear whole or not at all, and never in the place of an input."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from geoknn.errors import GeoKNNError, InputError, OutputError
from geoknn.files.formats import PIPE, TABLE_OUTPUTS, AnyPath, expanded, is_stream, output_suffix

Output = AnyPath | tuple[AnyPath | None, tuple[str, ...] | None] | None

# Files that describe an earlier output, and would mislead beside the new one.
_SIDE_FILES = {
    ".shp": (".prj", ".qpj", ".qix", ".sbn", ".sbx", ".cpg"),
    ".tif": (".tif.aux.xml", ".tif.ovr"),
}
# SQLite keeps these beside a database that is in use. They would corrupt a new one.
_IN_USE = ("-wal", "-journal")
_MANIFEST = "_geoknn"  # Lists the files of an output folder. Parquet readers pass over it.


@dataclass(frozen=True)
class Folder(os.PathLike[str]):
    """The path of an output that is a folder of files."""

    path: AnyPath

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


@dataclass
class _Batch:
    folders: ExitStack
    drafts: list[tuple[Path, AnyPath]] = field(default_factory=list)


_batch: ContextVar[_Batch | None] = ContextVar("batch", default=None)


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """A temporary path of the same name, which replaces `path` if the block succeeds.

    Files written beside it, such as the parts of a shapefile, move with it. An `OSError` becomes
    an `OutputError`. For a `Folder`, the temporary path is an empty folder.
    """
    with _joined_batch() as batch, _explaining(path):
        folder = Path(batch.folders.enter_context(_draft_folder(path)), "new")
        folder.mkdir()
        draft = folder / Path(path).name
        if isinstance(path, Folder):
            draft.mkdir()
        yield draft
        if isinstance(path, Folder):
            for leftover in list(draft.rglob(".geoknn-*")):  # The drafts of killed workers.
                shutil.rmtree(leftover, ignore_errors=True)
            (draft / _MANIFEST).write_text("\n".join(_contents(draft)), "utf-8")
        batch.drafts.append((draft, path))


@contextmanager
def together() -> Iterator[None]:
    """Hold back the outputs that this thread writes in the block: all appear, or none."""
    with _joined_batch():
        yield


def check_outputs(outputs: Iterable[Output], inputs: Iterable[AnyPath | None] = ()) -> None:
    """Refuse outputs that are unwritable, of an unknown format, an input, or named twice.

    An output is the path of a table, a `Folder`, or a path and its allowed suffixes (None for
    any). Paths that are None are skipped.
    """
    sources = [_real(path) for path in inputs if path is not None and not is_stream(path)]
    taken: list[Path] = []
    for output in outputs:
        path, suffixes = output if isinstance(output, tuple) else (output, TABLE_OUTPUTS)
        if path is None:
            continue
        with _explaining(path), _draft_folder(path):
            target = _real(path)
            for source in sources:
                if _overlaps(target, source):
                    raise InputError(
                        f"The output '{path}' would overwrite the input '{source.name}'. "
                        "Choose another name."
                    )
            if any(_overlaps(target, other) for other in taken) and str(target) != os.devnull:
                raise InputError(f"'{path}' is named for two outputs. Give each its own name.")
            taken.append(target)
            if suffixes is not None and not isinstance(path, Folder):
                output_suffix(path, suffixes)


def _real(path: AnyPath) -> Path:
    return Path(os.path.realpath(expanded(path)))


def _overlaps(target: Path, other: Path) -> bool:
    """Whether writing `target` would change `other`, which may be a folder."""
    parts = [".shp", ".dbf", ".shx", ".prj", ".cpg"] if target.suffix.lower() == ".shp" else []
    parts += [part.upper() for part in parts]
    return target in other.parents or any(
        other in (place, *place.parents)
        or (place.exists() and other.exists() and place.samefile(other))
        for place in (target, *map(target.with_suffix, parts))
    )


def _contents(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return [path.relative_to(folder).as_posix() for path in files]


def _check_replaceable(path: AnyPath) -> None:
    target = _real(path)
    if target.exists() and target.is_dir() != isinstance(path, Folder):
        found, wanted = ("folder", "file") if target.is_dir() else ("file", "folder")
        raise OutputError(f"Cannot write '{path}': it is a {found}. Name a {wanted}.")
    if target.is_dir():
        manifest = target / _MANIFEST
        written = manifest.read_text("utf-8").split("\n") if manifest.exists() else []
        if foreign := set(_contents(target)) - {*written, _MANIFEST}:
            raise OutputError(
                f"Cannot replace the folder '{path}': it holds '{min(foreign)}', which geoknn did "
                "not write. Name a new or empty folder."
            )
    if target.suffix.lower() == ".gpkg" and any(Path(f"{target}{end}").exists() for end in _IN_USE):
        raise OutputError(
            f"Cannot write '{path}': another program has it open, or did not close it. Close it "
            "there (or open and close it once), or choose another name."
        )


def _draft_folder(path: AnyPath) -> tempfile.TemporaryDirectory[str]:
    """A hidden folder on the target's own disk, from which a rename is atomic."""
    if is_stream(path):
        return tempfile.TemporaryDirectory(prefix="geoknn-")
    target = _real(path)
    _check_replaceable(path)
    if not target.parent.is_dir():
        raise OutputError(
            f"Cannot write '{path}': there is no folder '{Path(path).parent}'. Create it first."
        )
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    return tempfile.TemporaryDirectory(
        prefix=".geoknn-", dir=target.parent, ignore_cleanup_errors=True
    )


@contextmanager
def _explaining(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except (GeoKNNError, BrokenPipeError):
        raise
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EFBIG)
        remedy = "Free some space" if is_full else "Close it if it is open elsewhere"
        raise OutputError(
            f"Cannot write '{path}': {error.strerror or error}. Any earlier file is intact. "
            f"{remedy}, or choose another place."
        ) from error


@contextmanager
def _joined_batch() -> Iterator[_Batch]:
    """The batch under way, or a new one that is committed at the end."""
    if (batch := _batch.get()) is not None:
        yield batch
        return
    with ExitStack() as folders:
        batch = _Batch(folders)
        token = _batch.set(batch)
        try:
            yield batch
        finally:
            _batch.reset(token)
        _commit(batch.drafts)


def _commit(drafts: list[tuple[Path, AnyPath]]) -> None:
    files = [(draft, path) for draft, path in drafts if not is_stream(path)]
    for draft, path in files:
        with _explaining(path):
            _check_replaceable(path)  # Again, since the work may have taken long.
            for part in filter(Path.is_file, draft.parent.rglob("*")):
                with part.open("rb+") as file:
                    os.fsync(file.fileno())
    with ExitStack() as undo:
        for draft, path in files:
            with _explaining(path):
                _move_in(draft, _real(path), undo)
        undo.pop_all()
    for draft, path in drafts:
        if (draft, path) not in files:
            with _explaining(path):
                _pour(draft, path)


def _move_in(draft: Path, target: Path, undo: ExitStack) -> None:
    earlier = draft.parent.with_name("earlier")
    earlier.mkdir()
    for suffix in _SIDE_FILES.get(target.suffix.lower(), ()):
        if (stale := target.with_suffix(suffix)).exists():
            undo.callback(stale.replace(earlier / stale.name).replace, stale)
    if target.is_dir():
        undo.callback(target.replace(earlier / target.name).replace, target)
    for part in sorted(draft.parent.iterdir(), key=draft.__eq__):  # Side files go first.
        place = target.with_name(target.stem + part.name.removeprefix(draft.stem))
        place = target if part == draft else place
        if place.exists():
            with suppress(OSError):  # Some disks have neither modes nor hard links.
                shutil.copymode(place, part)
                (earlier / place.name).hardlink_to(place)
                undo.callback((earlier / place.name).replace, place)
        elif part.is_dir():
            undo.callback(shutil.rmtree, place, ignore_errors=True)
        else:
            undo.callback(place.unlink, missing_ok=True)
        part.replace(place)


def _pour(draft: Path, path: AnyPath) -> None:
    with draft.open("rb") as source:
        if os.fspath(path) != PIPE:
            with Path(path).open("ab") as device:
                shutil.copyfileobj(source, device)
        elif hasattr(sys.stdout, "buffer"):
            sys.stdout.flush()
            shutil.copyfileobj(source, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:  # A notebook's output takes only text.
            sys.stdout.write(source.read().decode())
