"""Makes calls to the hooked BLAS routines, and says element by element what each refers to.

It goes by the parameters' names in NVIDIA's header, and knows nothing of the recorder's table.
A routine of hipBLAS has the parameters of its twin.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product

from support.gpu_toolkits import toolkit

_SIZES = {"float": 4, "double": 8, "cuComplex": 8, "cuDoubleComplex": 16}
_SIZES |= {"__half": 2, "__nv_bfloat16": 2}
# For each data type: its size, its cudaDataType or hipDataType, and its hipblasDatatype_t.
_DATA_TYPES = {"half": (2, 2, 150), "float": (4, 0, 151), "complex": (8, 4, 154)}
# As cuBLAS and hipBLAS number them.
_CONSTANTS = {
    "N": (0, 111),
    "T": (1, 112),
    "C": (2, 113),
    "left": (0, 141),
    "right": (1, 142),
    "lower": (0, 122),
    "upper": (1, 121),
    "stored": (0, 131),
    "unit": (1, 132),
    "compute half": (64, 0),
    "compute float": (68, 2),
    "compute complex": (68, 2),
}
_PLACES = ["A", "B", "C", "x", "y", "alpha", "beta", "result"]


@dataclass(frozen=True)
class Setting:
    """The arguments of a call, whichever of them its routine takes."""

    m: int = 3
    n: int = 4
    k: int = 2
    batchCount: int = 2  # noqa: N815
    transa: str = "N"
    transb: str = "N"
    side: str = "left"
    uplo: str = "lower"
    diag: str = "stored"
    ld: int = 4
    wide_ld: int = 0  # In place of `ld`, where it has 64 bits.
    incx: int = 1
    incy: int = 1
    strides: tuple[int, int, int] = (16, 16, 16)  # Of A, of B or x, and of C or y.
    data_type: str = "float"
    on_device: bool = False
    zero: str = ""  # The scalar on the host that is zero.


SETTINGS = [
    Setting(),
    Setting(transa="T", side="right", uplo="upper", diag="unit", ld=7, incx=2, incy=-3,
            strides=(40, 0, -50), data_type="half", on_device=True),
    Setting(transb="C", uplo="upper", ld=20, wide_ld=2**32 + 20, incx=-2, incy=2, batchCount=5,
            strides=(4, 80, 1), data_type="complex", on_device=True),
    Setting(m=0),
    Setting(n=0, on_device=True),
    Setting(k=0, diag="unit", incx=0, zero="beta"),
    Setting(batchCount=0, zero="alpha"),
]  # fmt: skip


@cache
def _prototypes():
    header = (toolkit("cuda13").headers / "cublas_api.h").read_text()
    return {
        name: [re.fullmatch(r"\s*(.*?)(\w+)(\[\])?", one).groups() for one in listed.split(",")]
        for name, listed in re.findall(r"CUBLASWINAPI\s+(\w+)\(\s*(cublasHandle_t h[^)]*)", header)
        if "/*" not in listed
    }


def parameters_of(symbol):
    """Each as (type, name, "[]" or None)."""
    if symbol.startswith("cublas"):
        return _prototypes()[symbol]
    stem, wide = re.fullmatch(r"hip(\w+?)(?:WithFlags)?(?:_v2)?(_64)?", symbol).groups("")
    twin = _prototypes().get(f"cu{stem}_v2{wide}") or _prototypes()[f"cu{stem}{wide}"]
    return twin + [("int ", "flags", None)] * ("WithFlags" in symbol)


def place_of(operand):
    """An address in no allocation, which leaves room for any size, and is its own offset."""
    return 2**40 * (1 + _PLACES.index(operand))


class Call:
    def __init__(self, symbol, setting):
        self.symbol, self.setting = symbol, setting
        self.is_hip = symbol.startswith("hip")
        self.parameters = {
            name.removesuffix("array"): (kind.strip(), bool(is_array))
            for kind, name, is_array in parameters_of(symbol)
        }
        self.ld = (symbol.endswith("_64") and setting.wide_ld) or setting.ld
        self.batches = setting.batchCount if "batchCount" in self.parameters else 1

    def source(self):
        """A statement that makes the call, given `blas`, `ones`, `zeros` and `results`."""
        mode = "DEVICE" if self.setting.on_device else "HOST"
        arguments = ", ".join(self._argument(name) for name in self.parameters)
        return (
            f"MUST_BLAS(BLAS(SetPointerMode)(blas, BLAS_CONSTANT(POINTER_MODE_{mode})));\n"
            f"MUST_BLAS({self.symbol}({arguments}));"
        )

    def _argument(self, name):
        kind, is_array = self.parameters[name]
        if name == "handle":
            return "blas"
        if name not in _PLACES:
            plain = "int" if self.is_hip and kind.startswith("cu") else kind
            return f"({plain}){self._number(name)}"
        is_on_host = name in ("alpha", "beta", "result") and not self.setting.on_device
        on_host = (
            "results" if name == "result" else "zeros" if name == self.setting.zero else "ones"
        )
        address = on_host if is_on_host else f"(char*){place_of(name)}"
        return address if self.is_hip else f"({kind}{'*' * is_array})({address})"

    def _number(self, name):
        setting = self.setting
        _, data_type, old_data_type = _DATA_TYPES[setting.data_type]
        # Without _v2, hipBLAS takes its own types until ROCm 7, and HIP's from then on.
        is_old = self.is_hip and "_v2" not in self.symbol and setting.on_device
        if name == "computeType" and not is_old:
            return _CONSTANTS[f"compute {setting.data_type}"][self.is_hip]
        if name.lower().endswith("type"):
            return old_data_type if is_old else data_type
        if name.startswith("stride"):
            return self._stride(name[-1])
        if name.startswith("ld"):
            return self.ld
        value = getattr(setting, "transa" if name == "trans" else name, 0)
        return _CONSTANTS[value][self.is_hip] if isinstance(value, str) else value

    def _stride(self, operand):
        a, b, c = self.setting.strides if f"stride{operand}" in self.parameters else (0, 0, 0)
        return {"A": a, "B": b, "C": c, "x": b, "y": c}[operand]

    def _elements(self):
        """The indices that the routine refers to in each matrix or vector."""
        s, ld = self.setting, self.ld

        def matrix(rows, columns, operation="N"):
            indices = product(range(rows), range(columns))
            return {i + j * ld if operation == "N" else j + i * ld for i, j in indices}

        def triangle(order, diagonal=True):
            indices = product(range(order), repeat=2)
            kept = (lambda i, j: i > j) if s.uplo == "lower" else (lambda i, j: i < j)
            return {i + j * ld for i, j in indices if kept(i, j) or (i == j and diagonal)}

        def vector(length, step):
            first = (1 - length) * step if step < 0 else 0
            return {first + i * step for i in range(length)}

        order = s.m if s.side == "left" else s.n
        whole, factor = matrix(s.m, s.n), triangle(order, s.diag == "stored")
        into, out_of = (s.n, s.m) if s.transa == "N" else (s.m, s.n)
        families = {
            "gemm": {"A": matrix(s.m, s.k, s.transa), "B": matrix(s.k, s.n, s.transb), "C": whole},
            "gemv": {"A": whole, "x": vector(into, s.incx), "y": whole and vector(out_of, s.incy)},
            "ger": {"A": whole, "x": vector(s.m, s.incx), "y": vector(s.n, s.incy)},
            "symm|hemm": {"A": triangle(order), "B": whole, "C": whole},
            "syrk|herk": {"A": matrix(s.n, s.k, s.transa), "C": triangle(s.n)},
            "trmm": {"A": factor, "B": whole, "C": whole},
            "trsm": {"A": factor, "B": whole},
            "geam": {"A": matrix(s.m, s.n, s.transa), "B": matrix(s.m, s.n, s.transb), "C": whole},
            "axpy|copy|dot": {"x": vector(s.n, s.incx), "y": vector(s.n, s.incy)},
            "scal|nrm2|asum": {"x": vector(s.n * (s.incx > 0), s.incx)},
        }
        return next(one for name, one in families.items() if re.search(name, self.symbol.lower()))

    def _unreferenced(self, operand):
        """Whether the operand's part in the result is a multiple of zero."""
        if self.setting.zero not in self.parameters:
            return False
        factor = "beta" if "geam" in self.symbol and operand == "B" else "alpha"
        only_adds = re.search("ger|axpy", self.symbol.lower())
        return factor == self.setting.zero and (only_adds or not self._is_written(operand))

    def _is_written(self, operand):
        return not self.parameters[operand][0].startswith("const")

    def _size(self, operand):
        element = re.sub(r"const|\W", "", self.parameters[operand][0])
        return _SIZES.get(element, _DATA_TYPES[self.setting.data_type][0])

    def operands(self):
        """The offsets of each operand's bytes, by (name, mode, whether exact)."""
        indices = {
            name: {
                index + batch * self._stride(name)
                for index, batch in product(elements, range(self.batches))
            }
            for name, elements in self._elements().items()
            if not self._unreferenced(name)
        }
        has_result = "result" in self.parameters
        if not has_result and not any(self._is_written(one) and indices[one] for one in indices):
            return {}
        if self.setting.on_device:
            indices |= {one: {0} for one in ("alpha", "beta", "result") if one in self.parameters}
        return dict(self._bytes(name, indices[name]) for name in indices if indices[name])

    def _bytes(self, operand, indices):
        is_array = self.parameters[operand][1]
        size = 8 if is_array else self._size(operand)
        mode = "write" if self._is_written(operand) and not is_array else "read"
        offsets = {
            place_of(operand) + index * size + byte
            for index, byte in product(range(self.batches) if is_array else indices, range(size))
        }
        return (f"{operand} of {self.symbol.partition('_')[0]}", mode, True), offsets
