"""A study's validation data: finding it, and whether training can have seen it."""

import ast
import contextlib
from dataclasses import dataclass, replace

from oneread.errors import InputError
from oneread.platform import fileset
from oneread.platform.commands import Commands
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.placeholders import OF_VALIDATION
from oneread.platform.snapshot import Code
from oneread.protocol.declaration import Files, Validation
from oneread.runtime.runner import Setup
from oneread.steps.workspace.session import Session


@dataclass(frozen=True)
class ValidationData:
    files: FileSet
    inventory: Inventory

    def given_to(self, setup: Setup) -> Setup:
        return replace(setup, validation=self.files, validation_digests=self.inventory.files)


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
    inventory: Inventory, source: Inventory, code: Code, kept: Validation | None = None
) -> Validation:
    """`kept` is what held for the earlier results that an amendment keeps."""
    seen = bool(kept and kept.in_training) or bool(inventory.marks & source.marks)
    return Validation(files=Files.of(inventory), in_training=seen or _asks_for_it(code))


def warnings(data: ValidationData | None, source: Inventory) -> list[str]:
    if data is None or data.inventory.marks.isdisjoint(source.marks):
        return []
    return [
        "The source has some of the validation data, so `train` is given it, and the validation "
        "scores may flatter the models. Narrow `source:` until the two are apart."
    ]


def _asks_for_it(code: Code) -> bool:
    """Whether the command has the placeholder, or any Python of the task names the attribute."""
    if code.is_commands:
        commands = Commands.model_validate_json(code.files[code.entry])
        return not commands.placeholders("train").isdisjoint(OF_VALIDATION)
    return any(_names_it(text) for name, text in code.files.items() if name.endswith(".py"))


def _names_it(python: bytes) -> bool:
    try:
        nodes = ast.walk(ast.parse(python))
    except (SyntaxError, ValueError, RecursionError):  # written for another Python
        return b".validation" in python
    for node in nodes:
        match node:
            case ast.Attribute(attr=name) if name in OF_VALIDATION:
                return True
            case ast.Call(ast.Name("getattr"), [_, ast.Constant(key), *_]) if key in OF_VALIDATION:
                return True
    return False
