"""Makes a kernel's Python mean what it means to Triton's compiler."""

import ast
import builtins
import functools
import inspect
import textwrap
import types
from collections.abc import Callable, Iterator
from typing import Any

import triton.language as tl

from gradcheck.triton._values import at_run_time, plain

_Function = Callable[..., Any]

replacements: dict[int, tuple[Any, Any]] = {}
"""By id, each function of the language as a module may have imported it, and as interpreted."""


class BlockAsCondition(TypeError):
    pass


@functools.cache
def interpreted(function: _Function) -> _Function:
    """With the file's own line numbers. Reads the globals of `function` when it is called."""
    lines, first = inspect.getsourcelines(function)
    tree = ast.parse(textwrap.dedent("".join(lines)))
    ast.increment_lineno(tree, first - 1)
    (definition,) = tree.body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    module = compile(
        ast.fix_missing_locations(_AsCompiled().visit(tree)), function.__code__.co_filename, "exec"
    )
    code = [each for each in module.co_consts if isinstance(each, types.CodeType)][-1]
    result = types.FunctionType(code, _Names(function), argdefs=function.__defaults__)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def loop_indices(
    arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any
) -> Iterator[Any]:
    """range and tl.range, whose indices are scalars of the bounds' type."""
    bounds = [0, arg1] if plain(arg2) is None else [arg1, arg2]
    scalars = [at_run_time(each) for each in (*bounds, 1 if plain(step) is None else step)]
    dtype = tl.int64 if any(each.dtype.primitive_bitwidth > 32 for each in scalars) else tl.int32
    return (at_run_time(i, dtype) for i in range(*scalars))


class _Names(dict[str, Any]):
    def __init__(self, function: _Function) -> None:
        super().__init__(_HELPERS, __name__=function.__module__, __builtins__=builtins)
        self._globals = function.__globals__
        cells = function.__closure__ or ()
        self._cells = dict(zip(function.__code__.co_freevars, cells, strict=True))

    def __missing__(self, name: str) -> Any:
        if name in self._cells:
            value = self._cells[name].cell_contents
        else:
            value = self._globals[name] if name in self._globals else _BUILTINS[name]
        return replacements.get(id(value), (value, value))[1]


def _condition(value: Any) -> bool:
    if isinstance(value, tl.tensor) and value.handle.data.size > 1:
        raise BlockAsCondition("a condition must be a scalar; use tl.where for a block")
    return bool(value)


def _logical(is_or: bool, *operands: Callable[[], Any]) -> Any:
    """Only a constant ends it early."""
    blocks = []
    for operand in operands:
        value = operand()
        if isinstance(value, tl.tensor):
            blocks.append(value.to(tl.int1))
        elif bool(value) == is_or:
            return value
    return functools.reduce(lambda a, b: a | b if is_or else a & b, blocks) if blocks else value


def _negation(value: Any) -> Any:
    return value.to(tl.int1) ^ True if isinstance(value, tl.tensor) else not value


def _extreme(of_numbers: _Function, name: str, *operands: Any) -> Any:
    if any(isinstance(each, tl.tensor) for each in operands):
        return functools.reduce(getattr(tl, name), operands)
    return of_numbers(*operands)


def _each_at_run_time(values: Any) -> list[Any]:
    return [at_run_time(each) for each in values]


_HELPERS = {
    f"<{helper.__name__}>": helper
    for helper in (at_run_time, _each_at_run_time, _condition, _logical, _negation)
}
_BUILTINS = {
    **vars(builtins),
    "range": loop_indices,
    "min": functools.partial(_extreme, min, "minimum"),
    "max": functools.partial(_extreme, max, "maximum"),
}


def _call(helper: _Function, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(f"<{helper.__name__}>", ast.Load()), list(arguments), [])


class _AsCompiled(ast.NodeTransformer):
    """A variable holds a tensor, and `and`, `or` and `not` work on each element."""

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        is_unpacked = isinstance(node.targets[0], ast.Tuple)
        node.value = _call(_each_at_run_time if is_unpacked else at_run_time, node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        self.generic_visit(node)
        if node.value and "constexpr" not in ast.unparse(node.annotation):
            node.value = _call(at_run_time, node.value)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        none = ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])
        operands = [ast.Lambda(none, self.visit(each)) for each in node.values]
        is_or = ast.Constant(isinstance(node.op, ast.Or))
        return ast.copy_location(_call(_logical, is_or, *operands), node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        chain = ast.BoolOp(ast.And(), [ast.Compare(a, [op], [b]) for a, op, b in links])
        return self.visit_BoolOp(ast.copy_location(chain, node))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not):
            return node
        return ast.copy_location(_call(_negation, node.operand), node)

    def _visit_branch(self, node: ast.If | ast.IfExp | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = ast.copy_location(_call(_condition, node.test), node.test)
        return node

    visit_If = visit_IfExp = visit_While = _visit_branch
