"""The bytes that are recorded for each call of cuBLAS and hipBLAS."""

import os
import re
import subprocess

import pytest

from hazard_trace.tracer.coverage.runtime_imports import hooked
from hazard_trace.tracer.libraries import native_library
from support.blas_programs import compile_blas_program, launches_of
from support.blas_reference import SETTINGS, Call
from support.builds import PROGRAMS
from support.gpu_toolkits import TOOLKITS, toolkit
from support.tool import REPOSITORY

pytestmark = pytest.mark.slow

vendors = pytest.mark.parametrize("vendor", ["cuda", "hip"])

PROGRAM = """
#include "blas.h"
{declarations}
int main() {{
    const Blas blas = blas_on(kLegacy);
    [[maybe_unused]] const std::int64_t ones[] = {{-1, -1}}, zeros[] = {{0, 0}};
    [[maybe_unused]] std::int64_t results[2];
    {calls}
    MUST(GPU(DeviceSynchronize)());
}}
"""


def routines_of(vendor):
    prefix = "cublas" if vendor == "cuda" else "hipblas"
    return sorted(filter(re.compile(f"{prefix}(?!Lt|Create|Destroy|[GS]et)").match, hooked()))


def write_program(path, calls):
    undeclared = sorted({call.symbol for call in calls if call.is_hip})
    declarations = "".join(f'extern "C" Untyped {symbol};\n' for symbol in undeclared)
    statements = "\n".join(call.source() for call in calls)
    path.write_text(PROGRAM.format(declarations=declarations, calls=statements))
    return path


@vendors
def test_every_routine_has_the_operands_of_its_definition(run, tmp_path, vendor):
    routines = routines_of(vendor)
    calls = [Call(symbol, setting) for symbol in routines for setting in SETTINGS]
    source = write_program(tmp_path / "routines.cpp", calls)

    program = compile_blas_program(vendor, source, tmp_path / "routines")
    recording = run([program], "--simulate", vendor)

    assert len(routines) > 200
    for call, launch in zip(calls, launches_of(recording), strict=True):
        assert launch == (call.symbol, call.operands()), call.setting
    assert recording.findings == []
    gaps = recording.query("SELECT detail FROM gaps WHERE kind = 'blas'")
    assert {detail.split()[0] for (detail,) in gaps} == {
        symbol for symbol in routines if "Batched" in symbol and "Strided" not in symbol
    }


def test_trmm_works_in_place_before_rocm_6(run, tmp_path):
    call = Call("hipblasStrmm", SETTINGS[0])
    source = write_program(tmp_path / "trmm.cpp", [call])
    rocm_5 = native_library("standin_hip_libamdhip64_so_5")

    program = compile_blas_program("hip", source, tmp_path / "trmm", rocm_5)

    ((_, operands),) = launches_of(run([program], "--simulate", "hip"))
    assert operands == {
        (name.replace("trsm", "trmm"), *how): offsets
        for (name, *how), offsets in Call("hipblasStrsm", SETTINGS[0]).operands().items()
    }


def runs(place, width, *repeats):
    """`width` bytes at a place of blas_lt.cpp, repeated by each (count, stride)."""
    offsets = set(range(1000 * place, 1000 * place + width))
    for count, stride in repeats:
        offsets = {offset + index * stride for offset in offsets for index in range(count)}
    return offsets


def lt_products(vendor):
    a = {("A", "read", True): runs(0, 8, (2, 12))}
    b = {("B", "read", True): runs(1, 12)}
    c = {("C", "read", True): runs(2, 48)}
    d = {("D", "write", True): runs(3, 16, (3, 20))}
    plain = a | b | c | d
    relu_output = runs(5, 1, (3, 16)) if vendor == "cuda" else runs(5, 16, (3, 512))
    return [
        plain,
        a | b | {("D", "write", True): runs(3, 12, (4, 20), (2, 200))},
        plain | {("bias", "read", True): runs(4, 16), ("workspace", "write", False): runs(5, 100)},
        plain,
        plain | {("bias", "write", True): runs(4, 6)},
        {
            **plain,
            ("bias", "write", True): runs(4, 16),
            ("auxiliary matrix", "read", True): runs(5, 16, (3, 32)),
        },
        plain | {("auxiliary matrix", "write", True): relu_output},
        {
            **c,
            **d,
            ("A", "read", True): runs(0, 4, (2, 6)),
            ("B", "read", True): runs(1, 6),
            ("scale of A", "read", True): runs(4, 4),
            ("scale of B", "read", True): runs(5, 12),
            ("maximum of D", "write", True): runs(6, 4),
        },
        plain | {("alpha", "read", True): runs(4, 4), ("beta", "read", True): runs(5, 4)},
        a | b | d | {("alpha", "read", True): runs(4, 16)},
        # Each of the rest is a gap.
        plain | {("scale of A", "read", True): runs(4, 4)},
        plain | {("A", "read", True): runs(0, 8)},
        b | c | d,
        d,
    ]


@vendors
def test_an_lt_product_has_the_operands_of_its_descriptors(run, tmp_path, vendor):
    function = "cublasLtMatmul" if vendor == "cuda" else "hipblasLtMatmul"
    program = compile_blas_program(vendor, "blas_lt.cpp", tmp_path / "lt")

    recording = run([program], "--simulate", vendor)

    assert launches_of(recording) == [
        (function, {(f"{name} of {function}", *how): at for (name, *how), at in product.items()})
        for product in lt_products(vendor)
    ]
    assert recording.report["coverage"]["blind"] == ["blas"]
    assert sorted(recording.report["coverage"]["gaps"]) == [
        f"{function} {reason}, so not all are checked"
        for reason in (
            "finds its operands through pointers in device memory",
            "has operands in tiles, planes or groups",
            "has operands whose descriptors could not be read",
            "has scales for blocks or batches",
        )
    ]


@pytest.mark.parametrize("name", TOOLKITS)
def test_the_constants_agree_with_the_headers(name):
    headers = ["-isystem", toolkit(name).headers, f"-I{REPOSITORY / 'tracer/native'}"]
    check = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsyntax-only", *toolkit(name).defines]

    result = subprocess.run(
        [*check, *headers, PROGRAMS / "blas_abi_check.cpp"], capture_output=True, text=True
    )

    assert (result.returncode, result.stderr) == (0, "")
