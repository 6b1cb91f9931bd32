"""The state folder: private, locked, and changed only by atomic replacement of whole files."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from crdtd.errors import Invalid, StorageError
from crdtd.trust.identity import Identity

FORMAT = 1
_IDENTITY_HEADING = b"crdtd identity, format %d\n" % FORMAT


class Record(msgspec.Struct, kw_only=True):
    format: int = FORMAT


R = TypeVar("R", bound=Record)


class Damaged(StorageError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged. Restore it from a copy, or move it away and pair this device "
            "again. Documents are stored apart from it."
        )


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity_file = path / "identity.pem"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder itself, which takes no space and cannot be deleted by mistake."""
        try:
            (self.path / "spaces").mkdir(parents=True, exist_ok=True)
            for private in (self.path, self.path / "spaces"):
                private.chmod(0o700)
            descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise StorageError(
                f"Cannot use {self.path}: {error.strerror}. Fix that, or set CRDTD_HOME."
            ) from error
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Invalid(
                    f"Another crdtd is already running on {self.path}. "
                    "Stop it, or give this one its own folder with CRDTD_HOME."
                ) from None
            yield
        finally:
            os.close(descriptor)

    def database(self, space: str) -> Path:
        return self.path / "spaces" / f"{space}.db"

    def stored_spaces(self) -> set[str]:
        """Return the spaces that have a store, leaving out the wrecks kept beside them."""
        names = {path.stem for path in (self.path / "spaces").glob("*.db")}
        return {name for name in names if "." not in name and not self.merge_marker(name).exists()}

    def merge_marker(self, space: str) -> Path:
        """It exists while a new store holds only a copy of another space, not yet meant for it."""
        return self.database(space).with_suffix(".db-merging")

    def delete_database(self, space: str) -> None:
        for path in self.database(space).parent.glob(f"{space}.db*"):
            path.unlink()

    def identity(self) -> Identity:
        """Read the device's key, or make one at the first start."""
        if (pem := _read(self.identity_file)) is None:
            identity = Identity.generate()
            self.save_identity(identity)
            return identity
        if pem.startswith(b"crdtd identity") and not pem.startswith(_IDENTITY_HEADING):
            raise _too_new(self.identity_file)
        try:
            return Identity.from_pem(pem)
        except ValueError as error:
            raise Damaged(self.identity_file) from error

    def save_identity(self, identity: Identity) -> None:
        _replace(self.identity_file, _IDENTITY_HEADING + identity.to_pem())

    def load(self, name: str, shape: type[R]) -> R | None:
        path = self.path / name
        if (data := _read(path)) is None:
            return None
        try:
            if msgspec.json.decode(data, type=Record).format > FORMAT:
                raise _too_new(path)
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Damaged(path) from error

    def save(self, name: str, record: Record) -> None:
        _replace(self.path / name, msgspec.json.encode(record) + b"\n")


def _too_new(path: Path) -> StorageError:
    return StorageError(f"{path} was written by a newer crdtd. Upgrade this one to use it.")


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from error


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_suffix(".new")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        directory = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Free some space or repair the disk."
        ) from error
