"""Which file belongs to which document: one file, or a folder under a prefix."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from crdtd.errors import Invalid
from crdtd.mirror.errors import Paused
from crdtd.mirror.files import digest

MARKER = ".crdtd-mirror"
# Hidden names also cover most swap files, and keep peers out of .git/hooks and the like.
_SKIPPED_NAMES = (
    *(".*", "*~", "#*#", "*.sw[a-px]", "*.tmp", "*.tmp.*", "*.bak", "*.crswap", "*.kate-swp"),
    *("*___jb_*___", "4913", "*.displaced-[0-9]*"),
)
_SKIPPED = re.compile("|".join(map(fnmatch.translate, _SKIPPED_NAMES)))
_UNUSABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


@dataclass
class _Ends:
    space: str
    prefix: str
    root: Path
    is_folder: ClassVar[bool]

    @property
    def arguments(self) -> tuple[str, str]:
        """DOC and FILE, spelt so as to mean this from any folder, even if the root is missing."""
        return f"{self.space}:{self.prefix}", f"{self.root}{'/' * self.is_folder}"

    @property
    def id(self) -> str:
        """Names this mirror's state and unit."""
        return digest(os.fsencode("\0".join(self.arguments)))[:16]


class SingleFile(_Ends):
    """Its one document has the name "", after a prefix that is the whole of its own."""

    is_folder = False

    def path(self, name: str) -> Path:
        return Path(os.path.realpath(self.root))

    def way(self) -> set[Path]:
        return _way_to(self.root) - {self.path("")}

    def watched(self) -> list[Path]:
        return [self.path("").parent]

    def concerns(self, changed: Path) -> bool:
        return changed.name in (self.root.name, self.path("").name)


class Folder(_Ends):
    """A document's name is its file's path within the folder."""

    is_folder = True

    def path(self, name: str) -> Path:
        """Names come from peers, so this is the one gate between them and the file system."""
        if not is_usable(name):
            raise Paused("is skipped: that is no name for a file in this folder. Rename it.")
        path = self.root
        for part in name.split("/"):
            path /= part
            if path.is_symlink() or path.is_mount():
                raise Paused(f"is skipped: {part} is a link or a mount. Mirror that separately.")
        return path

    def way(self) -> set[Path]:
        return _way_to(self.root)

    def watched(self) -> Iterator[Path]:
        return self.folders(Path(os.path.realpath(self.root)))

    def folders(self, top: Path) -> Iterator[Path]:
        """Yield each before looking into it, so that a watch on it misses no subfolder."""
        pending = [top]
        while pending:
            yield (folder := pending.pop())
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                inner = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
                pending += [Path(entry) for entry in inner if _is_mirrored_folder(Path(entry))]

    def concerns(self, changed: Path) -> bool:
        return self.name_of(changed) == MARKER or not is_skipped(self.name_of(changed))

    def name_of(self, changed: Path) -> str:
        """The name for a path that the watcher reported; "" for the folder itself."""
        name = os.path.relpath(changed, self.root.resolve())
        return "" if name == "." else name

    def names(self, within: str = "") -> Iterator[str]:
        for parent, folders, files in os.walk(self.root / within):
            folders[:] = [folder for folder in folders if _is_mirrored_folder(Path(parent, folder))]
            names = (str(Path(parent, file).relative_to(self.root)) for file in files)
            yield from (name for name in names if not is_skipped(name))

    def holds_file(self, name: str) -> bool:
        return os.path.isfile(self.root / name)

    def is_marked(self) -> bool:
        """An empty mount point, or a folder made anew, has no marker."""
        return os.path.exists(self.root / MARKER)

    def mark(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / MARKER).write_text("crdtd mirror pauses while this file is missing.\n")


Target = SingleFile | Folder


def is_usable(name: str) -> bool:
    return not (_UNUSABLE.search(name) or {"", ".", ".."} & set(name.split("/")))


def is_skipped(name: str) -> bool:
    """Is this a hidden file, or an editor's swap or backup file, or in a folder of that kind?"""
    return any(_SKIPPED.match(part) for part in name.split("/") if part not in (".", ".."))


def _is_mirrored_folder(path: Path) -> bool:
    return not is_skipped(path.name) and not os.path.ismount(path)


def _way_to(path: Path) -> set[Path]:
    """Return every folder and link that decides where a path leads, each in its real parent."""
    way: set[Path] = set()
    pending = [path]
    while pending:
        whole = pending.pop()
        for part in (whole, *whole.parents[:-1]):
            if (step := Path(os.path.realpath(part.parent), part.name)) not in way:
                way.add(step)
                with contextlib.suppress(OSError):  # it is no link
                    pending.append(step.parent / step.readlink())
    return way


def choose_target(doc: str, path: str) -> Target:
    space, name = doc.split(":", 1) if ":" in doc else ("personal", doc)
    root = Path(os.path.abspath(path))
    if root.is_dir() or path.endswith("/") or doc.endswith(("/", ":")):
        if root.exists() and not root.is_dir():
            raise Invalid(f"{path} is a file, but a final / asks for a folder. Leave that out.")
        return Folder(space, name and name.removesuffix("/") + "/", root)
    return SingleFile(space, name, root)
