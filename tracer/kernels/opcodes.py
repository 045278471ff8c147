"""What kind of thing each PTX instruction does. Whatever is not listed here is not understood."""

import re
from enum import Enum, StrEnum, auto
from functools import lru_cache
from typing import NamedTuple


class Action(Enum):
    COMPUTE = auto()
    """Integer arithmetic or logic, whose result is followed."""
    OPAQUE = auto()
    """It touches no global memory, and its result is not followed."""
    LOAD = auto()
    STORE = auto()
    UPDATE = auto()
    """An atomic change of memory."""
    FORGET = auto()
    """Not in PTX: it marks the end of a local variable's scope."""
    CONTROL = auto()
    UNKNOWN = auto()


class Space(StrEnum):
    GENERIC = "generic"
    GLOBAL = "global"
    CONST = "const"
    SHARED = "shared"
    LOCAL = "local"
    PARAM = "param"


class Type(NamedTuple):
    bits: int
    is_signed: bool
    is_integer: bool
    """Whether it is one whose values are followed, so of at most 64 bits."""


class Opcode(NamedTuple):
    name: str
    action: Action
    modifiers: frozenset[str]
    types: tuple[Type, ...]
    space: Space
    lanes: int
    """The number of elements in a vector."""

    @property
    def is_atomic(self) -> bool:
        return self.action is Action.UPDATE or not self.modifiers.isdisjoint(_ATOMIC)

    @property
    def may_poll(self) -> bool:
        """Whether it can see what another kernel writes meanwhile."""
        return self.is_atomic or not self.modifiers.isdisjoint(("volatile", "cv", "cg"))

    @property
    def is_fence(self) -> bool:
        """After one, a plain load can see that too."""
        return self.name in ("fence", "membar")


_ACTIONS = {
    name: action
    for action, names in {
        Action.COMPUTE: """abs add and bfe bfi cvt cvta div isspacep mad mapa max min mov mul neg
            not or rem selp setp shl shr sub xor""",
        Action.OPAQUE: """activemask addc applypriority bar barrier bfind bmsk brev brkpt clz cnot
            copysign cos createpolicy dp2a dp4a elect ex2 fence fma fns getctarank griddepcontrol
            ldmatrix lg2 lop3 mad24 madc match mbarrier membar mma movmatrix mul24 nanosleep
            pmevent popc prefetch prefetchu prmt rcp redux rsqrt sad set setmaxnreg shf shfl sin
            slct sqrt stmatrix subc szext tanh testp vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4
            vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vote vset vset2 vset4 vshl vshr
            vsub vsub2 vsub4 wgmma wmma.mma cp.async.commit_group cp.async.wait_all
            cp.async.wait_group cp.async.mbarrier""",
        Action.LOAD: "ld ldu wmma.load cp.async.ca cp.async.cg",
        Action.STORE: "st wmma.store",
        Action.UPDATE: "atom red",
        Action.CONTROL: "bra brx call exit ret trap",
    }.items()
    for name in names.split()
}
_ATOMIC = ("relaxed", "acquire", "release")
_TYPE = re.compile(r"(b|s|u|f|bf|tf|e\dm)(0|[1-9][0-9]{0,2})(x[1-9])?")
_PREDICATE = Type(1, False, True)
_LANES = {"v2": 2, "v4": 4, "v8": 8}


def type_named(word: str) -> Type | None:
    if word == "pred":
        return _PREDICATE
    if not (found := _TYPE.fullmatch(word)):
        return None
    kind, bits, pair = found.groups()
    is_integer = kind in "bsu" and bits in ("8", "16", "32", "64") and not pair
    return Type(max(int(bits), 1) * int(pair[1] if pair else 1), kind == "s", is_integer)


@lru_cache(maxsize=4096)
def opcode_named(text: str) -> Opcode:
    words = [word.partition("::")[0] for word in text.split(".")]
    names = (".".join(words[:count]) for count in (3, 2, 1))
    name = next((one for one in names if one in _ACTIONS), words[0])
    action = _ACTIONS.get(name, Action.UNKNOWN)
    types = tuple(filter(None, map(type_named, words[1:])))
    spaces = [Space(word) for word in words[1:] if word in Space.__members__.values()]
    # A copy names its destination's space first.
    space = spaces[-1] if spaces else Space.GENERIC
    is_clamped = "sat" in words or "relu" in words
    if (action is Action.COMPUTE and (is_clamped or not all(one.is_integer for one in types))) or (
        action in (Action.LOAD, Action.STORE, Action.UPDATE) and space is Space.SHARED
    ):
        action = Action.OPAQUE
    elif "bulk" in words or (action is Action.COMPUTE and not types and name != "isspacep"):
        action = Action.UNKNOWN
    lanes = next((_LANES[word] for word in words if word in _LANES), 1)
    return Opcode(name, action, frozenset(words[1:]), types, space, lanes)


FORGET = Opcode("forget", Action.FORGET, frozenset(), (), Space.LOCAL, 1)
