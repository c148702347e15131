"""What MLflow needs beside a model to load it, and to build an environment that serves it."""

import base64
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Collection
from functools import cache
from importlib import metadata
from pathlib import Path

SIGNATURE = "mlflow-signature.json"
"""Among a model's files: what `ModelSignature.to_dict()` gives, as JSON."""
TABLE_FORMAT = "table_format"
"""The flavour's key for the ending under which a `predict` command gets a table."""

_PACKAGE = Path(__file__).parents[2]
_WHEEL = "Wheel-Version: 1.0\nGenerator: oneread\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def files(
    run_id: str,
    environment: str,
    signature: bytes | None,
    needed: Collection[str] | None = None,
    table_format: str | None = None,
) -> dict[str, bytes]:
    """`environment` is the one that the cell recorded, and `needed` names the packages in it that
    the model needs, if that is known. `table_format` is the ending of the source's tables."""
    wheel = f"wheels/oneread-{metadata.version('oneread')}-py3-none-any.whl"
    pyfunc: dict[str, object] = {"loader_module": "oneread.registry.pyfunc"}
    if table_format:
        pyfunc[TABLE_FORMAT] = table_format
    texts = _requirements(environment, wheel, needed)
    if python := re.match(r"# Python (\d+\.\d+\.\d+)", environment):
        pyfunc["python_version"] = python[1]
        pyfunc["env"] = {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}
        pins = ["-r requirements.txt"]
        virtual = {"python": python[1], "build_dependencies": ["pip"], "dependencies": pins}
        conda = {"name": "oneread", "dependencies": [f"python={python[1]}", "pip", {"pip": pins}]}
        texts |= {"python_env.yaml": json.dumps(virtual), "conda.yaml": json.dumps(conda)}
    model: dict[str, object] = {"flavors": {"python_function": pyfunc}, "run_id": run_id}
    if signature and (given := _as_signature(signature)):
        model["signature"] = given
    texts["MLmodel"] = json.dumps(model, indent=2)
    return {name: text.encode() for name, text in texts.items()} | {wheel: _own_wheel()}


def _requirements(environment: str, wheel: str, needed: Collection[str] | None) -> dict[str, str]:
    """Pins that an index can meet. None has a build such as `+cpu`, and under oneread's name it
    would have nothing, or a stranger's package. The constraints install nothing, and hold whatever
    the needed packages depend on at its recorded version."""
    lines = [re.sub(r"\+\S*$", "", line) for line in environment.splitlines()]
    lines = [line for line in lines if not line.startswith("oneread==")]
    if needed is None:
        return {"requirements.txt": "\n".join([*lines, wheel, ""])}
    kept = [line for line in lines if line[0] == "#" or line.partition("==")[0] in needed]
    return {
        "requirements.txt": "\n".join([*kept, wheel, "-c constraints.txt", ""]),
        "constraints.txt": "\n".join([*lines, ""]),
    }


def _as_signature(content: bytes) -> dict[str, str | None] | None:
    """None for anything else, with which MLflow could not load the model at all."""
    try:
        given = json.loads(content)
        parts = {key: given.get(key) for key in ("inputs", "outputs", "params")}
        schemas = [json.loads(text) for text in parts.values() if text is not None]
    except (AttributeError, TypeError, ValueError):
        return None
    return parts if schemas and all(isinstance(schema, list) for schema in schemas) else None


@cache
def _own_wheel() -> bytes:
    """The installed oneread, packed again. The same files give the same bytes."""
    installed = metadata.distribution("oneread")
    info = f"oneread-{installed.version}.dist-info"
    members = {
        f"oneread/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "entry_points.txt"):
        members[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    members[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in members.items()]
    members[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
