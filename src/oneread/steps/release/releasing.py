"""`release`: asking the authors for what a release lacks, and signing and publishing its folder."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform import digests, disk
from oneread.platform.disk import write_files
from oneread.protocol import gates
from oneread.reporting.release import bundle, questions, signing
from oneread.reporting.release import gates as release_gates
from oneread.reporting.release.bundle import Manifest
from oneread.reporting.render.progress import Progress
from oneread.steps.release import gathering
from oneread.steps.release.gathering import Gathered, Options
from oneread.steps.workspace.session import Session

_CODE_IS_LOCKED = (
    " code/ is the snapshot that was locked: edit your own copy of a file, or add one to `code:`, "
    "and release that with `--redact FILE`. `--redact KEY` takes a config's value out of every "
    "text file, though not out of a binary one."
)
_MODEL_IS_LOCKED = (
    " The model cannot be edited, as it is locked. If the paths in it may be seen, add `--attest "
    "model-paths`."
)


def release(
    session: Session,
    out: Path,
    anonymous: bool,
    attest: Sequence[str],
    key: Path | None,
    redact: Sequence[str],
    install: bool = False,
    without: Sequence[str] = (),
    device: str | None = None,
) -> Manifest:
    options = Options(anonymous, attest, redact, install, without, device)
    with publishing(session, out, key, session.progress) as folder:
        gathered = gathering.gather(session, folder, options)
        if gathered.failed:
            raise Refused(f"Nothing was released.\n{refusal(session, gathered)}")
        gathering.record(session, gathered)
    return gathered.manifest


@contextlib.contextmanager
def publishing(session: Session, out: Path, key: Path | None, progress: Progress) -> Iterator[Path]:
    """Give a hidden folder to fill. If that succeeds, sign it and rename it to `out`."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and a release is never written over. Name another.")
    if key and not signing.is_available():
        raise InputError(f"Signing needs {signing.INSTALL}.")
    if key:
        signing.public_half(key)  # a wrong key is refused before anything is on the record
    folder = out.absolute().with_name(f".{out.absolute().name}-{secrets.token_hex(4)}")
    try:
        yield folder
        if key is None and signing.is_available():
            key = signing.new_key(session.local / "keys" / f"{secrets.token_hex(4)}.pem")
        finish(folder, key)
        folder.replace(out)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    progress.say(f"Signed with {key}." if key else f"Not signed: that needs {signing.INSTALL}.")


def finish(folder: Path, key: Path | None) -> None:
    """Write the checksums of all that `folder` holds, and sign it if there is a key."""
    if key:
        write_files(folder, {bundle.PUBLIC_KEY: signing.public_half(key)})
    write_files(folder, {bundle.SUMS: digests.sha256sum(disk.folder_digests(folder)).encode()})
    if key:
        signing.sign(folder, key)


def refusal(session: Session, gathered: Gathered) -> str:
    """Every gate's verdict, and how to mend those that failed."""
    remedy = "Mend what is marked."
    faults = [fault for verdict in gathered.failed for fault in verdict.detail.split("; ")]
    if release_gates.models_with_paths(faults):
        remedy += _MODEL_IS_LOCKED
    if any(verdict.gate in release_gates.OF_CODE for verdict in gathered.failed):
        remedy += _CODE_IS_LOCKED
    remedy += _to_paste(session, gathered.assembled)
    return f"{gates.lines(gathered.manifest.gates)}\n{remedy}"


def _to_paste(session: Session, assembled: release_gates.Assembled) -> str:
    settings, licences = session.file.settings, assembled.manifest.licences
    blocks = {
        "identity": (settings.identity, assembled.missing_identity),
        "licences": (licences, assembled.missing_licences),
    }
    if not (text := questions.as_yaml(blocks)):
        return ""
    name = session.file.document.path.name
    return (
        f"\nFill this in and put it in {name}, in place of any such block. It is no edit.\n\n{text}"
    )
