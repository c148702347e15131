"""The options that a script gives argparse, by itself or through modules beside it."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from oneread.steps.init import roles
from oneread.steps.init.options import Interface, Option, choices, long_flag, texts, words_in
from oneread.steps.init.script import UNKNOWN, Definition, Script, called, keyword, last_name

_MAKERS = ("ArgumentParser", "add_parser")
_GROUPS = ("add_argument_group", "add_mutually_exclusive_group")
_TURNS = {"store_true": True, "store_false": False, "store_const": True, "count": True}


def read(script: Script) -> Interface:
    parsers = _Parsers(script)
    found = Interface(subcommands=list(dict.fromkeys(parsers.subcommands.values())))
    for call in parsers.calls("add_argument"):
        module, owners = parsers.module_of[call], parsers.owners(call)
        if module is not script and owners and parsers.own and owners.isdisjoint(parsers.own):
            continue  # another program's parser
        # The parser of a function's parameter, or of another module, may be any.
        may_be_any = (parsers.function_of[call] and found.subcommands) or (
            module is not script and parsers.own
        )
        if (may_be_any and not owners) or not texts(module, call.args):
            found.unread.append(f"{module.path.name}, line {call.lineno}")
            continue
        after = tuple(name for maker, name in parsers.subcommands.items() if maker in owners)
        for option in _options(module, call):
            option = replace(option, subcommands=after)
            found.options.append(_with_set_defaults(option, owners, parsers))
    found.unread += parsers.unread_helpers()
    return found


def _options(module: Script, call: ast.Call) -> Iterator[Option]:
    def given(name: str) -> object:
        return module.value(keyword(call, name))

    spellings = texts(module, call.args)
    action = last_name(keyword(call, "action")) or given("action")
    if action in ("help", "version"):
        return
    flag, default, turns = long_flag(spellings), given("default"), _TURNS.get(str(action))
    if action in ("store_true", "store_false") and keyword(call, "default") is None:
        default = not turns
    elif action not in (None, "store", "store_true", "store_false", "BooleanOptionalAction"):
        default = UNKNOWN
    kind = keyword(call, "type")
    option = Option(
        flag,
        str(given("dest") or roles.plain(flag or spellings[0])),
        default,
        # The name tells it from other libraries' `bool`: it takes any word as true.
        "truthy" if last_name(kind) == "bool" else ast.unparse(kind) if kind else "",
        is_required=given("required") is True or not (flag or given("nargs") in ("?", "*")),
        turns=True if action == "BooleanOptionalAction" else turns,
        takes_several=given("nargs") not in (None, "?") or action in ("append", "extend"),
        choices=choices(module, keyword(call, "choices")),
        help=words_in(keyword(call, "help")),
    )
    yield option
    if action == "BooleanOptionalAction" and flag:
        yield replace(option, flag=f"--no-{flag[2:]}", turns=False)


def _with_set_defaults(option: Option, owners: set[ast.Call], parsers: "_Parsers") -> Option:
    given = [
        (call, value)
        for call in parsers.calls("set_defaults")
        for value in call.keywords
        if value.arg in (option.name, None)
    ]
    if not given:
        return option
    call, value = given[0]
    is_sure = len(given) == 1 and value.arg and parsers.owners(call) == owners
    return replace(
        option, default=parsers.module_of[call].value(value.value) if is_sure else UNKNOWN
    )


def _reachable(script: Script) -> Iterator[tuple[Script, ast.AST, ast.FunctionDef | None]]:
    """Each node of the code that the script may run, with its module and its function. That is
    the script, what importing its modules runs, and the definitions and methods that those name."""
    pending: list[tuple[Script, ast.AST, ast.FunctionDef | None]] = []
    for module in script.modules:
        for statement in module.tree.body:
            is_main = isinstance(statement, ast.If) and "__main__" in words_in(statement.test)
            if module is script or not (is_main or isinstance(statement, Definition)):
                pending.append((module, statement, None))
    seen, named = set(), {"__init__"}
    methods: dict[str, list[tuple[Script, ast.AST, None]]] = {}
    while pending:
        module, node, function = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        yield module, node, function
        for child in ast.iter_child_nodes(node):
            is_method = isinstance(node, ast.ClassDef) and module is not script
            if is_method and isinstance(child, ast.FunctionDef) and child.name not in named:
                methods.setdefault(child.name, []).append((module, child, None))
            else:
                pending.append(
                    (module, child, node if isinstance(node, ast.FunctionDef) else function)
                )
        named.add(name := last_name(node))
        pending += methods.pop(name, [])
        if found := script.definition(name):
            pending.append((*found, None))


class _Parsers:
    """Follows a parser through variables, groups, `parents=` and functions. A parser is known by
    the call that makes it."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.module_of: dict[ast.AST, Script] = {}
        """For each node of the code that the script may run."""
        self.function_of: dict[ast.AST, ast.FunctionDef | None] = {}
        self._calls: dict[str, list[ast.Call]] = {}
        for module, node, function in _reachable(script):
            self.module_of[node], self.function_of[node] = module, function
            if isinstance(node, ast.Call):
                self._calls.setdefault(called(node), []).append(node)
        self.own = {call for call in self.calls(*_MAKERS) if self.module_of[call] is script}
        self.subcommands = {
            call: names[0]
            for call in self.calls("add_parser")
            if (names := texts(self.module_of[call], call.args[:1]))
        }

    def calls(self, *names: str) -> list[ast.Call]:
        found = [call for name in names for call in self._calls.get(name, [])]
        found.sort(key=lambda call: (call.lineno, call.col_offset))
        return sorted(found, key=lambda call: self.script.modules.index(self.module_of[call]))

    def owners(self, call: ast.Call) -> set[ast.Call]:
        """The parsers that a call such as `add_argument` changes. Empty if they are not known."""
        found = self._made_by(getattr(call.func, "value", call.func))
        while heirs := {m for m, parents in self._parents.items() if parents & found} - found:
            found |= heirs
        return found

    def unread_helpers(self) -> list[str]:
        """The functions to which the script hands a parser, and whose code was not found."""
        return [
            f"`{ast.unparse(call.func)}`"
            for call in self.script.calls()
            for given in [*call.args, *getattr(keyword(call, "parents"), "elts", [])]
            if (given in call.args and self._made_by(given) and not self._function(call))
            or (given not in call.args and not self._made_by(given))
        ]

    @cached_property
    def _parents(self) -> dict[ast.Call, set[ast.Call]]:
        return {
            maker: set().union(*map(self._made_by, getattr(keyword(maker, "parents"), "elts", [])))
            for maker in self.calls(*_MAKERS)
        }

    def _made_by(self, node: ast.AST) -> set[ast.Call]:
        seen, pending, found = set(), [node], set()
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                if isinstance(node, ast.Call) and called(node) in _MAKERS:
                    found.add(node)
                else:
                    pending += self._sources(node)
        return found

    def _sources(self, node: ast.AST) -> list[ast.expr]:
        """The expressions that `node` may have its value from."""
        if isinstance(node, ast.Call):
            if called(node) in _GROUPS and isinstance(node.func, ast.Attribute):
                return [node.func.value]
            callee = self._function(node)
            inside = ast.walk(callee) if callee else []
            return [part.value for part in inside if isinstance(part, ast.Return) and part.value]
        if not isinstance(node, ast.Name | ast.Attribute) or node not in self.module_of:
            return []
        name, function = ast.unparse(node), self.function_of[node]
        assigned = self._assigned.get(name, [])
        local = [
            value
            for value in assigned
            if (self.module_of[value], self.function_of[value]) == (self.module_of[node], function)
            and (value.end_lineno, value.end_col_offset) < (node.lineno, node.col_offset)
        ]
        if local:
            return [max(local, key=lambda value: (value.lineno, value.col_offset))]
        parameters = (
            [a.arg for a in function.args.args if a.arg not in ("self", "cls")] if function else []
        )
        if function and name in parameters:
            at = parameters.index(name)
            calls = [call for call in self.calls(function.name) if self._function(call) is function]
            passed = (
                call.args[at] if at < len(call.args) else keyword(call, name) for call in calls
            )
            return [argument for argument in passed if argument]
        return [value for value in assigned if "." in name or not self.function_of[value]]

    @cached_property
    def _assigned(self) -> dict[str, list[ast.expr]]:
        found: dict[str, list[ast.expr]] = {}
        for node in self.module_of:
            if isinstance(node, ast.Assign):
                found.setdefault(ast.unparse(node.targets[0]), []).append(node.value)
        return found

    def _function(self, call: ast.Call) -> ast.FunctionDef | None:
        _, found = self.script.definition(called(call)) or (None, None)
        return found if isinstance(found, ast.FunctionDef) else None
