"""Small wrong versions of the guards, the coordinator and the verifiers."""

import ast
import dataclasses
import functools
import gc
import types
from collections import Counter, defaultdict
from pathlib import Path

WHOLE = (
    "fsm/guards.py",
    "fsm/coordinator.py",
    *(f"operations/correction/{name}.py" for name in ("verify", "compare", "binding")),
)
BOUNDARY = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}


@dataclasses.dataclass
class Mutant:
    name: str  # Free of line numbers, so that an explanation outlives edits elsewhere.
    path: Path
    function: ast.AST
    node: ast.AST
    replacement: str

    def install(self, loaded):
        """Swap the code of the loaded function, which the machines' tables already refer to."""
        lines, node = self.path.read_bytes().splitlines(keepends=True), self.node
        head = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        tail = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
        module = compile(head + f"({self.replacement})".encode() + tail, self.path, "exec")
        first_line = min(each.lineno for each in (self.function, *self.function.decorator_list))
        around = [each for each in _codes(module) if first_line <= each.co_firstlineno <= node.lineno]
        functions = [(each, code) for code in around for each in loaded[self.path, code.co_firstlineno, code.co_name]]
        assert functions, "it is not loaded"
        for function, code in functions:
            function.__code__ = code


def loaded_functions():
    """By file, first line and name."""
    resolved = functools.cache(lambda name: Path(name).resolve())
    loaded = defaultdict(list)
    for each in gc.get_objects():
        if type(each) is types.FunctionType:
            code = each.__code__
            loaded[resolved(code.co_filename), code.co_firstlineno, code.co_name].append(each)
    return loaded


def mutants(root):
    for path in sorted([*root.glob("fsm/*.py"), *root.glob("operations/**/*.py")]):
        relative = path.relative_to(root).as_posix()
        for function in _functions(ast.parse(path.read_bytes()), is_whole=relative in WHOLE):
            seen = Counter()
            for node, replacement in _changes(function):
                name = f"{relative} {function.name}: {ast.unparse(node)[:70]} -> {replacement[:70]}"
                seen[name] += 1
                yield Mutant(name + f" ({seen[name]})" * (seen[name] > 1), path, function, node, replacement)


def _functions(module, *, is_whole):
    """Every function of a whole file. Elsewhere the guards and `compare`, and what they call in that file."""
    members = [each for node in module.body for each in (node.body if isinstance(node, ast.ClassDef) else [node])]
    functions = [each for each in members if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
    chosen = [each for each in functions if is_whole or each.name == "compare" or _takes_facts(each)]
    for function in chosen:  # It grows on the way.
        names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
        chosen += [each for each in functions if each.name in names and each not in chosen]
    return chosen


def _takes_facts(function):
    is_declared = any(ast.unparse(each).startswith(("guard(", "condition")) for each in function.decorator_list)
    return is_declared or function.name == "_unless_a_push_comes_first"


def _changes(function):
    asserted = {inner for node in ast.walk(function) if isinstance(node, ast.Assert) for inner in ast.walk(node)}
    nodes = [node for statement in function.body for node in ast.walk(statement) if node not in asserted]
    for condition in dict.fromkeys(each for node in nodes for each in _conditions(node, function)):
        if not isinstance(condition, ast.BoolOp | ast.Constant):
            yield from ((condition, "True"), (condition, "False"))
    for node in nodes:
        match node:
            case ast.Expr(ast.Call() | ast.Await() | ast.Yield(ast.expr()) | ast.YieldFrom() as effect):
                if not ast.unparse(effect).startswith("require("):  # Its condition made true is the same.
                    yield effect, "yield from ()" if "yield" in ast.unparse(effect) else "None"
            case ast.Compare(left, [operator], right) if type(operator) in BOUNDARY:
                yield node, ast.unparse(ast.Compare(left, [BOUNDARY[type(operator)]()], right))
            case ast.Constant("durable"):
                yield node, "'write'"


def _conditions(node, function):
    match node:
        case ast.Compare():
            return [node]
        case ast.If(test) | ast.IfExp(test) | ast.Call(ast.Name("require"), [test, *_]):
            return _operands(test)
        case ast.comprehension(ifs=tests):
            return [each for test in tests for each in _operands(test)]
        case ast.Return(value) if value and function.returns and ast.unparse(function.returns) == "bool":
            return _operands(value)
    return []


def _operands(test):
    return [each for value in test.values for each in _operands(value)] if isinstance(test, ast.BoolOp) else [test]


def _codes(code):
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _codes(constant)
