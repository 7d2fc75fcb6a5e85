"""Turns a kernel's source into Python in which an Evaluator does each operation, as Triton's compiler would.

Upstream's own rewriting leaves `and`, `or`, `min` and loop counters to Python, which gives other answers than a card.
"""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

#: The rewritten functions that are not Triton's own, by id, since code is slow to hash.
USERS_CODE: dict[int, CodeType] = {}
_EVALUATOR, _ROUND = "_evaluator_", "_round_"


def _ask(method: str, *arguments: ast.expr | str) -> ast.Call:
    given = [ast.Constant(x) if isinstance(x, str) else x for x in arguments]
    return ast.Call(ast.Attribute(ast.Name(_EVALUATOR, ast.Load()), method, ast.Load()), given, [])


def _deferred(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)


def _assigned(node: ast.AST) -> set[str]:
    return {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}


def _has_other_effects(node: ast.AST) -> bool:
    is_item = isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)
    return is_item or isinstance(node, ast.Return | ast.Break | ast.Continue)


def _free_loops(statements: list[ast.stmt], defined: set[str]) -> Iterator[ast.For]:
    """Those that carry no variable. As in Triton, a loop carries what it assigns and what was defined before it."""
    for statement in statements:
        if isinstance(statement, ast.For) and "static_range" not in ast.unparse(statement.iter):
            if defined.isdisjoint(_assigned(statement)) and not any(map(_has_other_effects, ast.walk(statement))):
                yield statement
            yield from _free_loops(statement.body, defined | _assigned(statement.target))
        elif isinstance(statement, ast.If):
            otherwise = set(defined)
            yield from _free_loops(statement.body, defined)
            yield from _free_loops(statement.orelse, otherwise)
            defined |= otherwise
        else:
            if isinstance(statement, ast.While | ast.With):
                yield from _free_loops(statement.body, set(defined))
            defined |= _assigned(statement)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, definition: ast.FunctionDef) -> None:
        self._free = set(_free_loops(definition.body, {argument.arg for argument in definition.args.args}))

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        rewrite = getattr(self, f"_{type(node).__name__.lower()}", None)
        return ast.copy_location(rewrite(node), node) if rewrite else node

    def _binop(self, node: ast.BinOp) -> ast.AST:
        return _ask("binary", type(node.op).__name__, node.left, node.right)

    def _compare(self, node: ast.Compare) -> ast.expr:
        pairs = zip(node.ops, [node.left, *node.comparators], node.comparators, strict=False)
        tests: list[ast.expr] = [_ask("binary", type(op).__name__, left, right) for op, left, right in pairs]
        return tests[0] if len(tests) == 1 else self._boolop(ast.BoolOp(ast.And(), tests))

    def _boolop(self, node: ast.BoolOp) -> ast.expr:
        return _ask("logical", type(node.op).__name__, *map(_deferred, node.values))

    def _unaryop(self, node: ast.UnaryOp) -> ast.AST:
        return _ask("unary", type(node.op).__name__, node.operand)

    def _call(self, node: ast.Call) -> ast.AST:
        return ast.Call(_ask("callable", node.func), node.args, node.keywords)

    def _attribute(self, node: ast.Attribute) -> ast.AST:
        return _ask("attribute", node.value, node.attr) if isinstance(node.ctx, ast.Load) else node

    def _slice(self, node: ast.Slice) -> ast.AST:
        return _ask("slice", *(x or ast.Constant(None) for x in (node.lower, node.upper, node.step)))

    def _subscript(self, node: ast.Subscript) -> ast.AST:
        return _ask("item", node.value, node.slice) if isinstance(node.ctx, ast.Load) else node

    def _assign(self, node: ast.Assign) -> ast.AST:
        node.value = _ask("variables" if isinstance(node.targets[0], ast.Tuple) else "variable", node.value)
        return node

    def _annassign(self, node: ast.AnnAssign) -> ast.AST:
        if node.value is None:
            return ast.Pass()
        is_constant = "constexpr" in ast.unparse(node.annotation)
        return ast.Assign([node.target], _ask("constant" if is_constant else "variable", node.value))

    def _augassign(self, node: ast.AugAssign) -> ast.AST:
        old = ast.parse(ast.unparse(node.target), mode="eval").body
        for part in ast.walk(old):
            ast.copy_location(part, node)
        return ast.Assign([node.target], _ask("variable", _ask("binary", type(node.op).__name__, old, node.value)))

    def _if(self, node: ast.If | ast.IfExp) -> ast.AST:
        node.test = _ask("truth", node.test)
        return node

    _ifexp = _if

    def _for(self, node: ast.For) -> ast.AST:
        if node in self._free:
            node.target = ast.Tuple([ast.Name(_ROUND, ast.Store()), node.target], ast.Store())
            node.iter = _ask("free_rounds", node.iter)
            node.body = [ast.With([ast.withitem(ast.Name(_ROUND, ast.Load()))], node.body)]
        return node

    def _while(self, node: ast.While) -> ast.AST:
        node.test = _ask("goes_on", node.test)
        return node

    def _assert(self, node: ast.Assert) -> ast.AST:
        return ast.Expr(_ask("device_assert", node.test, node.msg or ""))


@functools.cache
def rewritten(function: Any) -> Callable[[Any], Any]:
    """Given an Evaluator, the result makes the function anew. Tracebacks show the kernel's own file and lines."""
    lines, first_line = inspect.getsourcelines(function)
    definition: Any = ast.parse(textwrap.dedent("".join(lines))).body[0]
    ast.increment_lineno(definition, first_line - 1)
    definition.name, definition.decorator_list, definition.returns = "_kernel_", [], None
    definition.args.defaults = []
    for argument in definition.args.args:
        argument.annotation = None
    free = function.__code__.co_freevars
    module: Any = ast.parse(f"def make({', '.join([_EVALUATOR, *free])}): return _kernel_")
    module.body[0].body.insert(0, _Rewriter(definition).visit(definition))
    namespace: dict[str, Any] = {}
    exec(
        compile(ast.fix_missing_locations(module), function.__code__.co_filename, "exec"),
        function.__globals__,
        namespace,
    )
    (code,) = (
        x.replace(co_name=function.__name__) for x in namespace["make"].__code__.co_consts if type(x) is CodeType
    )
    if not function.__module__.startswith("triton."):
        USERS_CODE[id(code)] = code

    def make(evaluator: Any) -> Any:
        made = namespace["make"](evaluator, *(cell.cell_contents for cell in function.__closure__ or ()))
        made.__defaults__, made.__qualname__ = function.__defaults__, function.__name__
        made.__code__ = code
        return made

    return make
