"""Whether an edit of a task's code is to its `predict` alone, and so leaves every result as it was.
In doubt the answer is no, which leaves it to the author's `--keep-results`."""

import ast
import posixpath
import re
from collections.abc import Iterator

from oneread.platform import syntax
from oneread.platform.commands import Commands
from oneread.platform.snapshot import Code, same_meaning

_PREDICT = "predict"
_FINDS_MODULES = re.compile(rb"import_module|__import__|iter_modules|walk_packages")


def is_of_predict_alone(old: Code, new: Code, other_hooks: set[str]) -> bool:
    """`other_hooks` are the names by which oneread calls the rest of a task."""
    if old.entry != new.entry or old.files.keys() - new.files.keys():
        return False
    same = {n for n, text in old.files.items() if same_meaning(n, text, new.files[n])}
    changed = new.files.keys() - same
    others = {name: new.files[name] for name in same}
    if new.is_commands:
        before, after = (Commands.model_validate_json(one.files[one.entry]) for one in (old, new))
        if not after.predict or before.replace(predict=None) != after.replace(predict=None):
            return False
        others[new.entry] = after.replace(predict=None).model_dump_json().encode()
        named = set(map(posixpath.normpath, after.predict))
        return bool(changed) and all(
            (name in named or _is_new_module(name, old)) and not _is_used(name, others)
            for name in changed - {new.entry}
        )
    module = new.entry.replace(".", "/")
    entry = next(
        (n for n in (new.entry, f"{module}.py", f"{module}/__init__.py") if n in changed), ""
    )
    if entry not in old.files:
        return False
    kept = _kept_statements(old.files[entry], new.files[entry], other_hooks)
    if kept is None or _is_imported(entry, others):
        return False
    others[entry] = kept.encode()
    return all(_is_new_module(n, old) and not _is_used(n, others) for n in changed - {entry})


def _is_new_module(name: str, old: Code) -> bool:
    """Another kind of file, such as a config, may be found by a pattern."""
    return name.endswith(".py") and name not in old.files


def _is_used(name: str, files: dict[str, bytes]) -> bool:
    """By its file's name, as a module, or as the module after `python -m`."""
    base = posixpath.basename(name)
    quoted = f'"{name.removesuffix(".py").replace("/", ".")}"'.encode()
    commands = (text for file, text in files.items() if not file.endswith(".py"))
    return (
        any(base.encode() in text for text in files.values())
        or any(quoted in text for text in commands)
        or _is_imported(name, files)
    )


def _is_imported(name: str, files: dict[str, bytes]) -> bool:
    """By an import statement, or by a package that imports whatever it finds in its folder."""
    module = posixpath.basename(name.removesuffix(".py").removesuffix("/__init__"))
    for file, text in files.items():
        is_package = file == posixpath.join(posixpath.dirname(name), "__init__.py")
        if is_package and _FINDS_MODULES.search(text):
            return True
        if file.endswith(".py") and module in _imported_names(text):
            return True
    return False


def _imported_names(source: bytes) -> set[str]:
    """Each part of each name in the import statements. Of a file that this Python cannot parse,
    every word."""
    try:
        nodes = ast.walk(syntax.parse(source))
    except (SyntaxError, ValueError):
        return set(re.findall(r"\w+", source.decode(errors="replace")))
    imports = (ast.unparse(n) for n in nodes if isinstance(n, ast.Import | ast.ImportFrom))
    return set(re.findall(r"\w+", " ".join(imports)))


def _kept_statements(old: bytes, new: bytes, other_hooks: set[str]) -> str | None:
    """The module without what came or went, if only `predict` can reach that."""
    try:
        before, after = ([*_statements(syntax.parse(text))] for text in (old, new))
    except (SyntaxError, ValueError):
        return None
    shared = {*map(ast.dump, before)} & {*map(ast.dump, after)}
    kept, also_kept = ([one for one in side if ast.dump(one) in shared] for side in (before, after))
    if list(map(ast.dump, kept)) != list(map(ast.dump, also_kept)):
        return None
    if _PREDICT not in {name for one in after for name in _bound_by(one) or []}:
        return None
    unrelated = [one for one in kept if _bound_by(one) != [_PREDICT]]
    used = {n.id for one in unrelated for n in ast.walk(one) if isinstance(n, ast.Name)}
    if not used.isdisjoint({"globals", "eval", "exec"}):
        return None
    for statement in (one for one in [*before, *after] if ast.dump(one) not in shared):
        names = _bound_by(statement)
        if names is None or not (used | other_hooks).isdisjoint(names):
            return None
    return "\n".join(map(ast.unparse, unrelated))


def _statements(module: ast.Module) -> Iterator[ast.stmt]:
    """With one statement for each imported name."""
    for statement in module.body:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (
                ast.ImportFrom(statement.module, [alias], statement.level)
                for alias in statement.names
            )
        else:
            yield statement


def _bound_by(statement: ast.stmt) -> list[str] | None:
    """The names that a statement defines. None if it may do anything else."""
    match statement:
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]) if alias.name != "*":
            return [alias.asname or alias.name.partition(".")[0]]
        case ast.FunctionDef(decorator_list=[]) if not _calls(statement.args):
            return [statement.name]
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda(args=evaluated) | evaluated):
            return None if _calls(evaluated) else [name]
    return None


def _calls(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))
