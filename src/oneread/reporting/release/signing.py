"""Signing a release offline with `model-signing` and an elliptic-curve key."""

from importlib.util import find_spec
from pathlib import Path

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec

from oneread.errors import InputError
from oneread.reporting.release.bundle import SIGNATURE

INSTALL = "the extra `sign`: `pip install '.[sign]'`"

_MOST_BYTES = 200_000_000


def is_available() -> bool:
    return find_spec("model_signing") is not None


def new_key(path: Path) -> Path:
    key = ec.generate_private_key(ec.SECP256R1())
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    path.touch(0o600)
    path.write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    )
    return path


def public_half(private: Path) -> bytes:
    try:
        key = pem.load_pem_private_key(private.read_bytes(), None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"{private} is not an unencrypted elliptic-curve key in PEM.\n"
            "Make one with `openssl ecparam -name prime256v1 -genkey -noout -out key.pem`."
        ) from None
    return key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)


def sign(folder: Path, private: Path) -> None:
    from model_signing import hashing, signing

    files = hashing.Config().set_ignored_paths(paths=[folder / SIGNATURE])
    signer = signing.Config().use_elliptic_key_signer(private_key=private)
    signer.set_hashing_config(files).sign(folder, folder / SIGNATURE)


def problem(folder: Path, public: Path) -> str | None:
    from model_signing import verifying

    try:
        if any(file.stat().st_size > _MOST_BYTES for file in (public, folder / SIGNATURE)):
            return "the signature or its key is too large to be one"
        # An added file is caught by the checksums, which are signed.
        config = verifying.Config().set_ignore_unsigned_files(True)
        config.use_elliptic_key_verifier(public_key=public).verify(folder, folder / SIGNATURE)
    except Exception as error:  # a damaged signature fails in the libraries' many ways
        return f"the signature does not hold for {public.name} ({type(error).__name__})"
    return None
