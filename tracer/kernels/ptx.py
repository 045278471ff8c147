"""Parses PTX. A module can be many megabytes, so only the functions that are asked for are read."""

import re
from typing import NamedTuple

from .opcodes import FORGET, Action, Opcode, Space, opcode_named, type_named

MOST_STEPS = 100_000
"""For reading a kernel and inlining its calls. An instruction takes two or three."""

_NAME = r"[A-Za-z_$%][\w$]*+"
_COMMENT = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"?', re.DOTALL)
_LIST = r"(?:\(([^()]*+)\)\s*+)?"
_HEADERS = [
    re.compile(rf"\.{kind}\b\s*+{_LIST}({_NAME})\s*+{_LIST}([^{{;]{{0,1000}}+)\{{")
    for kind in ("entry", "func")
]
_SPACES = [re.compile(rf"\.{space}\s") for space in (Space.GLOBAL, Space.CONST)]
_DECLARATION = re.compile(
    rf"\.(global|const|shared|local|param)((?:\s++\.\w++(?:\([^()]{{0,80}}\)|\s++\d++)?){{1,8}}+)"
    rf"\s++({_NAME})((?:\s*+\[\d*+\]){{0,8}}+)",
    re.ASCII,
)
_STATEMENT = re.compile(
    rf"\s*+(?:([{{}}])|({_NAME})\s*+:|\.(?:loc|file)\s[^\n]*+"
    rf"|(?:@\s*+(!?)\s*+({_NAME})\s++)?([\w.:]++)([^;]*+);)"
)
_OPERAND = re.compile(r"\[[^\[\]]*+\]|[^\s,{}()|\[\]]++")
_FIRST_OPERAND = re.compile(r"\s*+(?:\{[^}]*+\}|[^,]*+)")
_ADDRESS = re.compile(r"\[?\s*+([^\s+\]]++)\s*+(?:\+\s*+(-?\w++)\s*+)?\]?")
_NUMBER = re.compile(r"(-?)(?:0[xXfFdD]([\da-fA-F]+)|0[bB]([01]+)|(0[0-7]*)|(\d+))U?")
_REGISTERS = re.compile(rf"({_NAME})(?:<(\d+)>)?")
_CHARACTERS_PER_STEP = 64


class NotUnderstoodError(Exception):
    """The kernel is given up. The message completes "because ..."."""


class TooCostlyError(NotUnderstoodError):
    def __init__(self) -> None:
        super().__init__("it takes too long to follow")


class Effort:
    """Is counted in steps, so that a result does not depend on the machine."""

    def __init__(self, allowed: int) -> None:
        self.left = allowed

    def spend(self, amount: int) -> None:
        self.left -= amount
        if self.left < 0:
            raise TooCostlyError


class AddressOperand(NamedTuple):
    base: "str | int"
    offset: int


Operand = str | int | AddressOperand


class Instruction(NamedTuple):
    opcode: Opcode
    targets: tuple[str, ...]
    """The registers that it sets."""
    sources: tuple[Operand, ...]
    """The other operands, with vectors and lists taken apart."""
    guard: str = ""
    runs_if: bool = True
    """The value that the guard must have."""


class Declaration(NamedTuple):
    """Of a variable or a parameter."""

    name: str
    space: Space
    size: int
    alignment: int


class PtxFunction(NamedTuple):
    results: list[Declaration]
    parameters: list[Declaration]
    body: list[Instruction | str]
    """A text is a label. Each name that an inner scope declares has been made unique."""
    variables: dict[str, Declaration]
    widths: dict[str, int]
    """Of the registers, by `register_family`."""


def register_family(register: str) -> str:
    return register.rstrip("0123456789")


class PtxModule:
    def __init__(self, text: str) -> None:
        self._text = _COMMENT.sub("", text)
        self._headers = {
            found[2]: found for header in _HEADERS for found in header.finditer(self._text)
        }
        starts = (one.start() for space in _SPACES for one in space.finditer(self._text))
        found = filter(None, (_DECLARATION.match(self._text, start) for start in starts))
        self.variables = {one.name: one for one in map(_declaration, found)}
        """Those in device memory."""

    def __contains__(self, function: str) -> bool:
        return function in self._headers

    def function(self, name: str, effort: Effort | None = None) -> PtxFunction:
        effort = effort or Effort(MOST_STEPS)
        header = self._headers.get(name)
        if header is None or ".blocksareclusters" in header[4]:
            raise NotUnderstoodError("its PTX is missing or does not describe it")
        effort.spend(len(header[0]) // _CHARACTERS_PER_STEP)
        results, parameters = (_parameters(header[group] or "") for group in (1, 3))
        body = _Body(self._text, header.end(), effort)
        return PtxFunction(results, parameters, body.statements, body.variables, body.widths)


def _declaration(found: re.Match[str]) -> Declaration:
    space, attributes, name, dimensions = found.groups()
    words = attributes.replace(".", " ").split()
    element = next(filter(None, map(type_named, words)), None)
    size = alignment = element.bits // 8 if element else 0
    # In a parameter, an alignment after `.ptr` is that of what it points to.
    if "align" in words[:-1] and "ptr" not in words and words[words.index("align") + 1].isdigit():
        alignment = int(words[words.index("align") + 1][:6])
    for count in re.findall(r"\[(\d{0,18})", dimensions) + re.findall(r"\.v(\d)", attributes):
        size *= int(count or 0)
    return Declaration(name, Space(space), size, max(alignment, 1))


def _parameters(text: str) -> list[Declaration]:
    found = list(map(_declaration, _DECLARATION.finditer(text)))
    if text.strip() and len(found) != text.count(",") + 1:
        raise NotUnderstoodError("its parameters are not understood")
    return found


def _operand(text: str) -> Operand:
    if text[0] == "[" or "+" in text:
        found = _ADDRESS.fullmatch(text)
        base, offset = (_simple(found[1]), _simple(found[2] or "0")) if found else (text, 0)
        return AddressOperand(base, offset) if isinstance(offset, int) else text
    return _simple(text)


def _simple(text: str) -> str | int:
    if text[0] not in "-0123456789" or len(text) > 80 or not (found := _NUMBER.fullmatch(text)):
        return text
    sign, *forms = found.groups()
    digits, radix = next(pair for pair in zip(forms, (16, 2, 8, 10), strict=True) if pair[0])
    return int(sign + digits, radix)


def _renamed(operand: Operand, rename: dict[str, str]) -> Operand:
    if isinstance(operand, str):
        return rename.get(operand, operand)
    if isinstance(operand, AddressOperand) and isinstance(operand.base, str):
        return AddressOperand(rename.get(operand.base, operand.base), operand.offset)
    return operand


class _Scope(NamedTuple):
    start: int
    """Its first statement."""
    names: dict[str, str]
    """What it declares, and the unique name of each."""


class _Body:
    """Reads from behind a function's opening brace to its closing one."""

    def __init__(self, text: str, position: int, effort: Effort) -> None:
        self._effort = effort
        self.statements: list[Instruction | str] = []
        self.variables: dict[str, Declaration] = {}
        self.widths: dict[str, int] = {}
        self._scopes = [_Scope(0, {})]
        self._operands: dict[str, Operand] = {}
        self._tables: dict[str, list[str]] = {}
        self._unique = 0
        while self._scopes:
            if not (found := _STATEMENT.match(text, position)):
                raise NotUnderstoodError("its PTX is malformed")
            effort.spend(1 + (found.end() - position) // _CHARACTERS_PER_STEP)
            position = found.end()
            self._take(*found.groups(""))

    def _take(self, brace: str, label: str, negated: str, guard: str, word: str, rest: str) -> None:
        if word.startswith("."):
            self._declare(word, rest)
        elif word:
            self._add(opcode_named(word), rest, guard, not negated)
        elif label:
            self._name(label)
            self.statements.append(label)
        elif brace == "{":
            self._scopes.append(_Scope(len(self.statements), {}))
        elif brace:
            self._close(self._scopes.pop())

    def _name(self, name: str) -> str:
        if len(self._scopes) == 1:
            return name
        self._unique += 1
        return self._scopes[-1].names.setdefault(name, f"{name}#{self._unique}#")

    def _declare(self, word: str, rest: str) -> None:
        if word.startswith(".reg"):
            self._declare_registers(f"{word[4:]} {rest}")
        elif word == ".branchtargets" and self.statements:
            self._tables[str(self.statements.pop())] = _OPERAND.findall(rest)
        elif found := _DECLARATION.match(word + rest):
            variable = _declaration(found)
            name = self._name(variable.name)
            self.variables[name] = variable._replace(name=name)

    def _declare_registers(self, text: str) -> None:
        word, _, names = text.strip().replace("\t", " ").partition(" ")
        kind = type_named(word[1:])
        if kind is None:
            raise NotUnderstoodError("it has vector registers")
        for name, count in _REGISTERS.findall(names):
            is_scoped_list = count and len(self._scopes) > 1
            self._effort.spend(int(count[:9]) if is_scoped_list else 1)
            for one in [f"{name}{n}" for n in range(int(count[:9]))] if is_scoped_list else [name]:
                family = register_family(self._name(one))
                self.widths[family] = max(kind.bits, self.widths.get(family, 0))

    def _add(self, opcode: Opcode, rest: str, guard: str, runs_if: bool) -> None:
        first = _FIRST_OPERAND.match(rest)
        has_results = first and opcode.action is not Action.CONTROL and "[" not in first[0]
        cut = first.end() if first and has_results else 0
        # A register can be set in part, as `%r1.b0`.
        targets = tuple(word.partition(".")[0] for word in _OPERAND.findall(rest, 0, cut))
        sources: tuple[Operand, ...] = ()
        if opcode.action is not Action.OPAQUE:
            known = self._operands
            sources = tuple(
                known[word] if word in known else known.setdefault(word, _operand(word))
                for word in _OPERAND.findall(rest, cut)
            )
        if opcode.name == "call" and not rest.lstrip().startswith("("):
            sources = ("", *sources)  # It stands for the result that it lacks.
        if opcode.name == "brx" and len(sources) == 2 and sources[1] in self._tables:
            sources = (sources[0], *self._tables[str(sources[1])])
        if sources or targets or opcode.action is not Action.OPAQUE or opcode.is_fence:
            self.statements.append(Instruction(opcode, targets, sources, guard, runs_if))

    def _close(self, scope: _Scope) -> None:
        if scope.names:
            inner = self.statements[scope.start :]
            self._effort.spend(cost_of(inner))
            self.statements[scope.start :] = [with_names(one, scope.names) for one in inner]
            ended = tuple(name for name in scope.names.values() if name in self.variables)
            self.statements += [Instruction(FORGET, ended, ())] if ended else []


def cost_of(statements: list[Instruction | str]) -> int:
    """Of copying them."""
    sizes = (len(one.targets + one.sources) for one in statements if not isinstance(one, str))
    return len(statements) + sum(sizes) // 4


def with_names(statement: Instruction | str, names: dict[str, str]) -> Instruction | str:
    if isinstance(statement, str):
        return names.get(statement, statement)
    opcode, targets, sources, guard, runs_if = statement
    return Instruction(
        opcode,
        tuple(names.get(target, target) for target in targets),
        tuple(_renamed(source, names) for source in sources),
        names.get(guard, guard),
        runs_if,
    )
