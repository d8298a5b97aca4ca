"""Works out from its syntax what a stream map's expression reads and does."""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass

_RECORD_NAMES = {"record", "_"}
_RUN_CONSTANTS = {"config", "__stream_name__", "__original_stream_name__"}
_PURE_FUNCTIONS = {"str", "int", "float", "bool", "md5", "sha256"}
# The SDK's own names hide the columns that have them.
_RESERVED = {*_RECORD_NAMES, *_RUN_CONSTANTS, "fake"}


@dataclass(frozen=True)
class Copy:
    """The operation of an expression that returns a column unchanged."""

    column: str


@dataclass(frozen=True)
class Digest:
    """The operation of an expression that hashes a column, such as `md5(email)`."""

    column: str
    algorithm: str
    # As in `md5(email) if email is not None else None`.
    allows_null: bool = False
    # As in `md5(email) if email else None`.
    empty_as_null: bool = False


def conditions_of(filter_text: str) -> set[str]:
    """Split a filter at each outer `and`, and return the parts in a standard spelling."""
    try:
        node = ast.parse(filter_text.strip(), mode="eval").body
    except SyntaxError:
        return {filter_text}
    parts = node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And) else [node]
    return set(map(ast.unparse, parts)) - {"True"}


class Expression:
    """The expression that a map gives for `target`, in a stream with these columns."""

    def __init__(self, text: str, target: str, columns: Collection[str]) -> None:
        # The SDK evaluates only the first statement.
        statement = ast.parse(text).body[0]
        self._node = statement.value if isinstance(statement, ast.Expr) else statement
        self._self = target if target in columns else "self"
        self._columns = columns

    @property
    def inputs(self) -> set[str]:
        """The columns that the expression may read."""
        names = set(self._names(self._node))
        return {name for name in self._columns if name in names or names & _RECORD_NAMES}

    @property
    def hashed(self) -> set[str]:
        """The columns that the expression passes to a hash function."""
        calls = (node for node in ast.walk(self._node) if isinstance(node, ast.Call))
        digests = (call for call in calls if ast.unparse(call.func) in {"md5", "sha256"})
        return {name for call in digests for name in self._names(call) if name in self._columns}

    @property
    def texts(self) -> set[str]:
        """The text constants in the expression, other than names of columns."""
        values = (node.value for node in ast.walk(self._node) if isinstance(node, ast.Constant))
        return {value for value in values if isinstance(value, str)} - set(self._columns)

    @property
    def is_constant(self) -> bool:
        """Whether the expression gives every row of a run the same value."""
        return not self.inputs and set(self._names(self._node)) <= _RUN_CONSTANTS | _PURE_FUNCTIONS

    @property
    def only_looks_up(self) -> bool:
        """Whether the expression returns a column, or a member of a column, unchanged."""
        node = self._node.body if isinstance(self._node, ast.IfExp) else self._node
        while not self._column(node):
            match node:
                case (
                    ast.Subscript(parent, ast.Constant(str()))
                    | ast.Attribute(parent)
                    | ast.Call(ast.Attribute(parent, "get"))
                ):
                    node = parent
                case _:
                    return False
        return True

    @property
    def operation(self) -> Copy | Digest | None:
        """The expression as a copy or a digest of one column, or None if it is neither."""
        match self._node:
            case ast.IfExp(test, body, ast.Constant(None)) if digest := self._digest(body):
                column, algorithm = digest.column, digest.algorithm
                match test:
                    case ast.Compare(left, [ast.IsNot() | ast.NotEq()], [ast.Constant(None)]):
                        tested, empty_as_null = left, False
                    case _:
                        tested, empty_as_null = test, True
                guarded = Digest(column, algorithm, allows_null=True, empty_as_null=empty_as_null)
                return guarded if self._column(tested) == column else None
            case node if name := self._column(node):
                return Copy(name)
        return self._digest(self._node)

    def _digest(self, node: ast.AST) -> Digest | None:
        match node:
            case ast.Call(ast.Name("md5" | "sha256" as algorithm), [argument], []):
                column = self._column(argument)
                return Digest(column, algorithm) if column else None
        return None

    def _column(self, node: ast.AST) -> str | None:
        name = self._looked_up(node)
        return name if name in self._columns else None

    def _looked_up(self, node: ast.AST) -> str | None:
        """Return the name that `x`, `self`, `record["x"]` or `record.get("x")` looks up."""
        match node:
            case ast.Name("self"):
                return self._self
            case ast.Name(name) if name not in _RESERVED:
                return name
            case ast.Subscript(ast.Name("record" | "_"), ast.Constant(str(name))) | ast.Call(
                ast.Attribute(ast.Name("record" | "_"), "get"), [ast.Constant(str(name))]
            ):
                return name
        return None

    def _names(self, node: ast.AST) -> Iterator[str]:
        if name := self._looked_up(node):
            yield name
        elif isinstance(node, ast.Name):
            yield node.id
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._names(child)
