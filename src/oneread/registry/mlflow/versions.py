"""A model version's folder: an accepted cell's files, the code, and MLflow's pyfunc flavour."""

from oneread.platform import digests
from oneread.platform.needed_packages import IMPORTS, Imports
from oneread.platform.snapshot import Code
from oneread.protocol.declaration import Declaration
from oneread.protocol.events import Accepted, Version
from oneread.protocol.state import State
from oneread.registry.ledger.transaction import Reading
from oneread.registry.mlflow import flavour, runs
from oneread.runtime import predictions


def code_location(experiment: int, declaration: Declaration) -> str:
    return f"{experiment}/oneread/code/{digests.of_json(declaration.code)}"


def build(tx: Reading, state: State, model: str, results: list[Accepted]) -> list[Version]:
    """Copy each result into a folder that no client can write to, even before it is registered.

    The digests are those on record, not those of the copy, so that the gates have something to
    hold the copy against.
    """
    declaration, files = state.declaration, tx.files
    taken = sum(version.model == model for version in state.versions.values())
    stored_code = code_location(state.experiment, declaration)
    code = Code(
        entry=declaration.entry,
        files={name: files.read(stored_code, name) for name in declaration.code},
    )
    tables = None
    if code.is_commands:
        tables = predictions.table_format(list(tx.inventory(declaration.source.inventory).files))
    built = []
    for number, result in enumerate(results, taken + 1):
        location = f"{state.experiment}/oneread/models/{result.run_id}-{number}"
        source = runs.location(state.experiment, result.run_id)
        signed = f"model/{flavour.SIGNATURE}"
        signature = files.read(source, signed) if signed in result.files else None
        needed = None
        if IMPORTS in result.files:
            needed = Imports.model_validate_json(files.read(source, IMPORTS)).needed(code)
        environment = tx.blob(result.environment)
        for_mlflow = flavour.files(result.run_id, environment, signature, needed, tables)
        files.remove(location)
        files.copy(f"{source}/model", f"{location}/model")
        files.copy(stored_code, f"{location}/code")
        files.write(location, for_mlflow | {"config.json": files.read(source, "config.json")})
        listing = {"config.json": result.files["config.json"]}
        listing |= {name: digests.of_bytes(data) for name, data in for_mlflow.items()}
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


def stored(tx: Reading, state: State, version: Version) -> dict[str, digests.Listing]:
    """The version's own files, and the run and snapshot that they were copied from."""
    files = tx.files
    original = files.listing(runs.location(state.experiment, version.run_id))
    original = {name: d for name, d in original.items() if not name.startswith("code/")}
    code = files.listing(code_location(state.experiment, state.declaration))
    return {
        f"artifacts/{version.location}": files.listing(version.location),
        "its run or the study's snapshot": original | {f"code/{k}": v for k, v in code.items()},
    }
