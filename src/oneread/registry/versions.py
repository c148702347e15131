"""A model version's folder: an accepted cell's files, the code, and MLflow's pyfunc flavour."""

import json

from oneread.platform import digests
from oneread.platform.declaration import Declaration
from oneread.registry import runs
from oneread.registry.events import Accepted, Version
from oneread.registry.ledger import Reading
from oneread.registry.record import Record


def code_location(experiment: int, declaration: Declaration) -> str:
    return f"{experiment}/oneread/code/{digests.of_json(declaration.code)}"


def build(tx: Reading, record: Record, model: str, results: list[Accepted]) -> list[Version]:
    """Copy each result into a folder that no client can write to, even before it is registered.

    The digests are those on record, not those of the copy, so that the gates have something to
    hold the copy against.
    """
    declaration, files = record.declaration, tx.storage.files
    taken = sum(version.model == model for version in record.versions.values())
    built = []
    for number, result in enumerate(results, taken + 1):
        location = f"{record.experiment}/oneread/models/{result.run_id}-{number}"
        source = runs.location(record.experiment, result.run_id)
        texts = {
            "MLmodel": json.dumps(_flavour(result), indent=2),
            "requirements.txt": tx.blob(result.environment),
        }
        files.remove(location)
        files.copy(f"{source}/model", f"{location}/model")
        files.copy(code_location(record.experiment, declaration), f"{location}/code")
        files.write(location, {name: text.encode() for name, text in texts.items()})
        files.write(location, {"config.json": files.read(source, "config.json")})
        listing = {"config.json": result.files["config.json"]}
        listing |= {name: digests.of_bytes(text) for name, text in texts.items()}
        listing |= {f"code/{name}": digest for name, digest in declaration.code.items()}
        listing |= {name: d for name, d in result.files.items() if name.startswith("model/")}
        built.append(
            Version(
                model=model,
                number=number,
                cell=result.cell,
                run_id=result.run_id,
                location=location,
                digests=digests.of_parts(listing),
                files=listing,
            )
        )
    return built


def _flavour(result: Accepted) -> dict[str, object]:
    pyfunc = {"loader_module": "oneread.registry.pyfunc"}
    return {"flavors": {"python_function": pyfunc}, "run_id": result.run_id}


def stored(tx: Reading, record: Record, version: Version) -> dict[str, digests.Listing]:
    """The version's own files, and the run and snapshot that they were copied from."""
    files = tx.storage.files
    original = files.listing(runs.location(record.experiment, version.run_id))
    original = {name: d for name, d in original.items() if not name.startswith("code/")}
    code = files.listing(code_location(record.experiment, record.declaration))
    return {
        f"artifacts/{version.location}": files.listing(version.location),
        "its run or the study's snapshot": original | {f"code/{k}": v for k, v in code.items()},
    }
