"""A request as a zip archive. To its reader it is a stranger's file."""

import contextlib
import json
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, disk
from oneread.platform.words import some
from oneread.protocol import custody
from oneread.protocol.exchange import RequestManifest
from oneread.steps.target.exchange_files import MOST_JSON_BYTES, parse

MANIFEST, REQUIREMENTS = "request.json", "requirements.txt"
MOST_BYTES = 4 * 10**9
_MOST_FILES = 100_000


@contextlib.contextmanager
def written(folder: Path, manifest: RequestManifest, path: Path) -> Iterator[None]:
    """The same request gives the same bytes. Nothing is compressed: weights hardly shrink, and the
    custodian can then refuse whatever grows much in unpacking."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(_member(MANIFEST), manifest.model_dump_json(indent=2))
            for name in manifest.files:
                with (
                    (folder / name).open("rb") as file,
                    archive.open(_member(name), "w", force_zip64=True) as packed,
                ):
                    shutil.copyfileobj(file, packed)
        yield
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFREG | 0o644) << 16
    return member


def unpack_request(path: Path, folder: Path, most_bytes: int = MOST_BYTES) -> RequestManifest:
    """Nothing is written until the archive's table of contents has passed."""
    try:
        if (size := path.stat().st_size) > most_bytes:
            raise ValueError(
                f"it is over {most_bytes / 1e9:g} GB, the limit that `--max-size` sets"
            )
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, folder, min(most_bytes, 2 * size + 50 * 10**6))
            if MANIFEST not in members or members[MANIFEST].file_size > MOST_JSON_BYTES:
                raise ValueError(f"it has no {MANIFEST}, or too large a one")
            manifest = parse(RequestManifest, archive.read(members.pop(MANIFEST)))
            if strays := members.keys() ^ manifest.files.keys():
                raise ValueError(f"it and its list of files differ in {min(strays)!r:.80}")
            for name, member in members.items():
                (file := disk.inside(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, file.open("xb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
        if changed := digests.differences(manifest.files, disk.folder_digests(folder)):
            raise ValueError(f"its files are not the listed ones: {changed[0]!r:.100}")
        custody.locked_models(manifest)
        _require_locked_files(manifest, folder)
    except (
        *(OSError, ValueError, EOFError, RuntimeError, InputError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        if full := disk.disk_full(error):
            raise full from error
        cause = error.strerror if isinstance(error, OSError) else str(error).removesuffix(".")
        raise InputError(
            f"Nothing was run or opened, as {path} is no usable request: {cause}.\n"
            "Ask its author for the file that `oneread evaluate --request` wrote, unchanged."
        ) from None
    make_model_folders(folder, len(manifest.models))
    return manifest


def make_model_folders(folder: Path, models: int) -> None:
    """A model may have no file, and the sandbox shows the folders read-only."""
    for number in range(models):
        (folder / "models" / str(number) / "model").mkdir(exist_ok=True)


def _members(archive: zipfile.ZipFile, folder: Path, most: int) -> dict[str, zipfile.ZipInfo]:
    listed = archive.infolist()
    if len(listed) > _MOST_FILES:
        raise ValueError(f"it has over {_MOST_FILES:,} files")
    # zipfile gives no more of a file than its stated size.
    size = sum(member.file_size for member in listed)
    if size > min(most, shutil.disk_usage(folder).free):
        raise ValueError(f"it is too large, at {size / 1e6:,.0f} MB unpacked")
    members = {}
    for member in listed:
        name = member.filename
        if {"", ".", ".."} & set(name.removesuffix("/").split("/")):
            raise ValueError(f"the name {name!r:.80} leaves its folder, or is not plain")
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise ValueError(f"{name!r:.80} is a link, or no ordinary file")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r:.80} is compressed in an unusual way")
        if name in members:
            raise ValueError(f"it has {name!r:.80} twice")
        if not member.is_dir():
            members[name] = member
    return members


def _require_locked_files(manifest: RequestManifest, folder: Path) -> None:
    """The answer vouches for the digests, so they must be those of all that will run."""
    files = manifest.files
    code = {name: digest for name, digest in files.items() if name.startswith("code/")}
    covered = {REQUIREMENTS, *code}
    for number, (key, parts) in enumerate(manifest.models.items()):
        own = digests.below(files, f"models/{number}")
        own = {k: v for k, v in own.items() if k == "config.json" or k.startswith("model/")}
        covered |= {f"models/{number}/{name}" for name in own}
        if changed := digests.differences(dict(parts.items()), digests.of_parts(own | code)):
            raise ValueError(f"{key} does not have its locked digests: {some(changed)}")
    shipped = {}
    for number, given in enumerate(manifest.inputs):
        own = digests.below(files, f"inputs/{number}")
        covered |= {f"inputs/{number}/{name}" for name in own}
        shipped[given.name] = digests.of_json(own) if own or given.place else None
    pins = locked_config(folder).get("inputs", {})
    if not isinstance(pins, dict) or shipped != {
        name: None if "://" in str(pin) else pin for name, pin in pins.items()
    }:
        raise ValueError("its inputs are not the locked ones")
    if strays := files.keys() - covered:
        raise ValueError(f"no digest covers {min(strays)!r:.80}")


def locked_config(folder: Path) -> Mapping[str, object]:
    """The first model's."""
    with (folder / "models/0/config.json").open("rb") as file:
        config = json.loads(file.read(MOST_JSON_BYTES))
    if not isinstance(config, dict) or not isinstance(config.get("task"), str):
        raise ValueError("its config names no task")
    return config
