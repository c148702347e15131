"""The Ed25519 key with which a workspace signs as a custodian. It is kept in the vault."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from filelock import FileLock

from oneread.errors import VerificationError
from oneread.platform import durable

FILE = "custodian.pem"


def create_if_missing(vault: Path) -> None:
    with FileLock(vault / "key.lock"):
        if not (vault / FILE).exists():
            form = pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
            durable.write(vault / FILE, Ed25519PrivateKey.generate().private_bytes(*form), 0o600)


def public(vault: Path) -> str | None:
    """None if the workspace has never made a card."""
    return _load(vault).public_key().public_bytes_raw().hex() if (vault / FILE).exists() else None


def sign(vault: Path, text: bytes) -> str:
    return _load(vault).sign(text).hex()


def _load(vault: Path) -> Ed25519PrivateKey:
    try:
        key = pem.load_pem_private_key((vault / FILE).read_bytes(), None)
    except (OSError, ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise VerificationError(f"vault/{FILE} is not an Ed25519 key. Restore it from a backup.")
    return key
