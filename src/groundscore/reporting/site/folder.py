"""The folder behind `--out`: replaced in one step, and only where it holds one of our reports.

A report is `index.html` and one folder `files-N`. The new files go into a folder of their own, so
the old report stays whole until the page is replaced. Each such folder lists what we put into it,
and nothing else is ever deleted.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from groundscore.errors import GroundscoreError
from groundscore.files.writing import atomic_write
from groundscore.patterns import regex

PAGE = "index.html"
_OUR_PAGE = b'<meta name="generator" content="groundscore report'
_PAGE_HEAD = 1_000
_LISTING = "written-by-groundscore.txt"
_FOLDER = regex(r"files-(\d+)")
_FILE = regex(r"[a-z]+/\w+\.[a-z]+")


class SiteDraft:
    """A report that is being written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_published = False
        folder.mkdir(parents=True)
        (folder / _LISTING).touch()

    def add(self, name: str, content: bytes) -> None:
        """Write `kind/name.suffix`. It is listed first, so a killed job leaves nothing unlisted."""
        with (self.folder / _LISTING).open("a", encoding="ascii") as listing:
            listing.write(f"{name}\n")
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)

    def publish(self, page: str) -> None:
        """Make this the report that the folder shows."""
        with atomic_write(self.folder.with_name(PAGE)) as stream:
            stream.write(page.encode(errors="replace"))
        self.is_published = True


def check_replaceable(out: Path) -> None:
    """Stop unless `out` is new, empty, or a report (whole, or cut off while it was written)."""
    with _explaining(out):
        if not out.exists():
            return
        if not out.is_dir():
            raise GroundscoreError(f"{out}: is a file. Give --out a new or empty folder.")
        if not _has_our_page(out) and not all(map(_is_our_folder, out.iterdir())):
            raise GroundscoreError(
                f"{out}: holds files but no groundscore report, so it is left as it is. "
                "Give --out a new or empty folder."
            )


@contextmanager
def drafting(out: Path) -> Iterator[SiteDraft]:
    """A draft that takes the old report's place if it is published, and is removed if not."""
    check_replaceable(out)
    with _explaining(out):
        present = list(out.glob("files-*"))
        taken = [int(match[1]) for path in present if (match := _FOLDER.fullmatch(path.name))]
        draft = SiteDraft(out / f"files-{max(taken, default=0) + 1}")
        try:
            yield draft
        finally:
            for folder in filter(_is_our_folder, present) if draft.is_published else [draft.folder]:
                _remove(folder)


def _has_our_page(out: Path) -> bool:
    if not (out / PAGE).is_file():
        return False
    with (out / PAGE).open("rb") as stream:
        return _OUR_PAGE in stream.read(_PAGE_HEAD)


def _is_our_folder(path: Path) -> bool:
    is_named_so = _FOLDER.fullmatch(path.name) is not None
    return is_named_so and not path.is_symlink() and (path / _LISTING).is_file()


def _remove(folder: Path) -> None:
    """Delete the listed files, and the folders that this leaves empty."""
    listed = (folder / _LISTING).read_text(encoding="ascii", errors="replace").splitlines()
    files = [folder / name for name in listed if _FILE.fullmatch(name)]
    kinds = {kind for kind in {file.parent for file in files} if not kind.is_symlink()}
    for file in files:
        if file.parent in kinds:
            file.unlink(missing_ok=True)
    (folder / _LISTING).unlink()
    for emptied in (*kinds, folder):
        with suppress(OSError):  # the user has put something there
            emptied.rmdir()


@contextmanager
def _explaining(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GroundscoreError(
            f"{out}: cannot write the report there ({error.strerror or error}). "
            "Give --out a folder that you may write to and that has room."
        ) from None
