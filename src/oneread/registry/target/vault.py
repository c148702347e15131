"""Sealed targets: each one is its files, end to end, in one age-encrypted file.

Everything is streamed. `age -d -i key.txt DIGEST.age` decrypts one without oneread.
"""

import hashlib
import io
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import pyrage
from filelock import FileLock

from oneread.errors import InputError, VerificationError
from oneread.platform import digests, disk, durable
from oneread.platform.disk import CHUNK, chunks_of, inside
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.words import some

Sink = Callable[[bytes], object]


class Vault:
    def __init__(self, workspace: Path) -> None:
        self.folder = workspace / "vault"
        self._key = self.folder / "key.txt"

    def path(self, cipher: str) -> Path:
        return self.folder / f"{cipher}.age"

    def prepare(self) -> None:
        """Make the key before the first sealing, so that a task never sees it appear."""
        if not any(self.folder.glob("*.age")):
            self._identity(create=True)

    def put(self, inventory: Inventory, chunks: Iterable[bytes]) -> tuple[str, str]:
        """Encrypt files that must match `inventory`; return the cipher's digest and recipient."""
        recipient = self._identity(create=True).to_public()
        splitter = Splitter(inventory)
        draft = self.folder / f"{secrets.token_hex(8)}.part"
        try:
            with draft.open("wb") as file:
                _Pipe(file.write, iter(chunks), splitter.write).run(pyrage.encrypt_io, recipient)
            if problems := splitter.finish():
                raise InputError(
                    f"The target changed while it was being sealed: {some(problems)}.\n"
                    "Wait until nothing writes to it, and run the same command again."
                )
            cipher = disk.file_digest(draft)
            durable.replace(draft, self.path(cipher))  # the plain files may be deleted next
        finally:
            draft.unlink(missing_ok=True)
        return cipher, str(recipient)

    def problem(self, cipher: str, recipient: str) -> str | None:
        """What would stop this target from being decrypted, found without decrypting it."""
        if not self.path(cipher).is_file() or disk.file_digest(self.path(cipher)) != cipher:
            return f"the sealed target vault/{cipher}.age is missing or was changed"
        try:
            fits = str(self._identity().to_public()) == recipient
        except (OSError, ValueError, pyrage.IdentityError):
            fits = False
        return (
            None if fits else "vault/key.txt is missing, or is not the key that sealed the target"
        )

    def get(self, cipher: str, sink: Sink) -> None:
        with self.path(cipher).open("rb") as file:
            chunks = iter(lambda: file.read(CHUNK), b"")
            try:
                _Pipe(sink, chunks).run(pyrage.decrypt_io, self._identity())
            except pyrage.DecryptError as error:
                raise VerificationError(f"The sealed target cannot be decrypted: {error}") from None

    def _identity(self, create: bool = False) -> pyrage.x25519.Identity:
        if create:
            durable.make_folder(self.folder, 0o700)
            with FileLock(self.folder / "key.lock"):
                if not self._key.exists():
                    key = f"{pyrage.x25519.Identity.generate()}\n"
                    durable.write(self._key, key.encode(), 0o600)
        return pyrage.x25519.Identity.from_str(self._key.read_text().strip())


def chunks(files: FileSet) -> Iterator[bytes]:
    for path in files.paths:
        yield from chunks_of(path)


class Splitter:
    """Cuts a stream back into its files and hashes them, writing them only if given a folder."""

    def __init__(self, inventory: Inventory, folder: Path | None = None) -> None:
        self._inventory, self._folder = inventory, folder
        self._names = iter(sorted(inventory.files))
        self._found: digests.Listing = {}
        self._file: BinaryIO | None = None
        self._next()

    def _next(self) -> None:
        self._name = next(self._names, None)
        self._hash = hashlib.sha256()
        self._left = self._inventory.sizes[self._name] if self._name else 0
        if self._name and self._folder:
            path = inside(self._folder, self._name)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("wb")

    def write(self, chunk: bytes) -> None:
        rest = memoryview(chunk)
        while self._name and (rest or not self._left):
            piece, rest = rest[: self._left], rest[self._left :]
            self._hash.update(piece)
            self._left -= len(piece)
            if self._file:
                self._file.write(piece)
            if not self._left:
                self._found[self._name] = self._hash.hexdigest()
                self.close()
                self._next()
        if rest:
            self._found["data after the last file"] = ""

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def finish(self) -> list[str]:
        """How the stream departed from the inventory."""
        self.write(b"")
        self.close()
        return digests.differences(self._inventory.files, self._found)


def write_out(
    stream: Callable[[Sink], None], inventory: Inventory, folder: Path, remedy: str
) -> None:
    """Write a target's files into `folder`, and refuse a stream that is not the sealed one."""
    splitter = Splitter(inventory, folder)
    try:
        stream(splitter.write)
        problems = splitter.finish()
    finally:
        splitter.close()
    if problems:
        raise VerificationError(
            f"What came out of the vault is not the sealed target: {some(problems)}.\n{remedy}"
        )


class _Pipe(io.RawIOBase):
    """The reader and writer that pyrage asks for. It would turn their errors into its own."""

    def __init__(self, sink: Sink, source: Iterator[bytes], tap: Sink | None = None) -> None:
        self._sink, self._source, self._tap = sink, source, tap
        self._pending = memoryview(b"")
        self._error: BaseException | None = None

    def run(self, transform: Callable[..., None], key: object) -> None:
        try:
            transform(self, self, [key])
        finally:
            if self._error:
                raise self._error

    def read(self, size: int = -1) -> bytes:
        try:
            if not self._pending:
                chunk = next(filter(None, self._source), b"")
                self._pending = memoryview(chunk)
                if self._tap:
                    self._tap(chunk)
        except BaseException as error:
            self._error = error
            raise
        piece, self._pending = self._pending[:size], self._pending[size:]
        return bytes(piece)

    def write(self, chunk: bytes) -> int:  # type: ignore[override]
        try:
            self._sink(chunk)
        except BaseException as error:
            self._error = self._error or error
            raise
        return len(chunk)
