"""A study's validation data: finding it, and whether training can have seen it."""

import ast
import contextlib
from dataclasses import dataclass, replace

from oneread.errors import InputError
from oneread.platform import fileset, syntax
from oneread.platform.commands import Commands
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.placeholders import OF_VALIDATION
from oneread.platform.snapshot import Code
from oneread.protocol.declaration import Files, Validation
from oneread.runtime.worker_setup import Setup
from oneread.steps.target import overlap
from oneread.steps.workspace.session import Session


@dataclass(frozen=True)
class ValidationData:
    files: FileSet
    inventory: Inventory

    def given_to(self, setup: Setup) -> Setup:
        return replace(
            setup, validation=self.files, validation_digests=self.inventory.files, scored_apart=True
        )


def present(session: Session) -> ValidationData | None:
    """As the study file has it now."""
    file = session.file
    if not file.settings.validation:
        return None
    files = fileset.find(file.settings.validation, file.folder, "validation")
    return ValidationData(files, files.inventory(session.local / "digests"))


def as_declared(session: Session) -> ValidationData | None:
    """Only training needs the files, and checks them, so they may be gone by now."""
    file, declared = session.file, session.state().declaration.validation
    if declared is None:
        return None
    root, inventory = file.folder, session.registry.declarations.inventory(declared.files.inventory)
    if file.settings.validation:
        with contextlib.suppress(InputError):
            root = fileset.find(file.settings.validation, file.folder, "validation").root
    return ValidationData(FileSet(root, sorted(inventory.files)), inventory)


def to_declare(
    inventory: Inventory, source: Inventory, setup: Setup, kept: Validation | None = None
) -> Validation:
    """`kept` is what held for the earlier results that an amendment keeps."""
    return Validation(
        files=Files.of(inventory),
        in_training=bool(kept and kept.in_training) or _asks_for_it(setup.code),
        in_source=bool(inventory.marks & source.marks) or _shares_rows(inventory, source, setup),
    )


def warnings(validation: Validation) -> list[str]:
    if not validation.in_source:
        return []
    return [
        "Some of the validation data is also in the source. Unless such rows recur by nature, the "
        "validation scores flatter the models: keep `source:` and `validation:` apart."
    ]


def _shares_rows(inventory: Inventory, source: Inventory, setup: Setup) -> bool:
    from oneread.steps.tables import shared_rows

    trained, validated, *_ = overlap.seen_in_selection(setup, source, inventory)
    try:
        counted = shared_rows.count(validated, [trained])
    except InputError:  # files that are no tables are compared only as wholes
        return False
    return bool(counted and counted.shared)


def _asks_for_it(code: Code) -> bool:
    """Whether the command has the placeholder, or any Python of the task names the attribute."""
    if code.is_commands:
        commands = Commands.model_validate_json(code.files[code.entry])
        return not commands.placeholders("train").isdisjoint(OF_VALIDATION)
    return any(_names_it(text) for name, text in code.files.items() if name.endswith(".py"))


def _names_it(python: bytes) -> bool:
    try:
        nodes = ast.walk(syntax.parse(python))
    except (SyntaxError, ValueError, RecursionError):  # written for another Python
        return b".validation" in python
    for node in nodes:
        match node:
            case ast.Attribute(attr=name) if name in OF_VALIDATION:
                return True
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(key), *_]) if key in OF_VALIDATION:
                return True
    return False
