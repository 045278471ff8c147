"""Races on the operands of cuBLAS and hipBLAS, and what cannot be known of them."""

import pytest

from support.blas_programs import compile_blas_program
from support.tool import record

pytestmark = pytest.mark.slow

WAR, RAW, WAW = "write-after-read", "read-after-write", "write-after-write"

# Each pair of blas_pairs.cpp, with its race's kind and operand. "*" is the library's prefix.
RACES = {
    "gemm": (WAR, "A of *Sgemm"),
    "gemm_ex": (WAR, "B of *GemmEx"),
    "strided_batch": (WAW, "C of *SgemmStridedBatched"),
    "gemv": (WAR, "x of *Sgemv"),
    "ger": (WAW, "A of *Sger"),
    "symm": (WAR, "A of *Ssymm"),
    "trmm": (WAW, "C of *Strmm"),
    "trsm": (WAW, "B of *Strsm"),
    "axpy": (WAR, "x of *Saxpy"),
    "vector_copy": (WAW, "y of *Scopy"),
    "halves_of_a_matrix": (WAW, "C of *Sgemm"),
    "triangles_of_a_matrix": (WAW, "C of *Ssyrk"),
    "interleaved_vectors": (WAW, "x of *Sscal"),
    "multiple_of_zero": (WAR, "B of *Sgeam"),
    "shared_handle": (RAW, "A of *Sgemm"),
    "scalar_on_device": (WAR, "alpha of *Sscal"),
    "result_on_device": (WAR, "x of *Sdot"),
    "norm_of_nothing": (WAR, "A of *Sgemm"),
    "store_to_mapped_operand": (WAR, "A of *Sgemm"),
    "store_to_uploaded_matrix": (WAR, "A of *SetMatrixAsync"),
    "download": (RAW, "C of *Sgemm"),
    "captured": (WAR, "A of *Sgemm"),
    "lt_bias": (WAR, "bias of *LtMatmul"),
    "shared_workspace": (WAW, "workspace of *Sscal"),
    "destroyed_handle": (WAR, "A of *Sgemm"),
    "destroyed_lt_handle": (WAR, "A of *Sgemm"),
    "destroyed_on_another_device": (WAR, "A of *Sgemm"),
}


@pytest.fixture(scope="module", params=["cuda", "hip"])
def vendor(request):
    return request.param


@pytest.fixture(scope="module")
def prefix(vendor):
    return "cublas" if vendor == "cuda" else "hipblas"


@pytest.fixture(scope="module")
def pairs(vendor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("blas")
    program = compile_blas_program(vendor, "blas_pairs.cpp", folder / "pairs")
    options = ("--simulate", vendor, "--devices", 2)
    return lambda name: record(folder / f"{name}.db", [program, name], *options)


@pytest.fixture(scope="module")
def racy(pairs):
    return pairs("racy")


def is_in(pair, finding):
    frames = finding["earlier"]["stack"] + finding["later"]["stack"]
    return any(frame.partition("(")[0].split()[0] == pair for frame in frames)


@pytest.mark.parametrize("pair", RACES)
def test_a_race_on_an_operand_is_found(racy, prefix, pair):
    kind, operand = RACES[pair]

    (finding,) = [one for one in racy.findings if is_in(pair, one)]

    assert (racy.status, finding["kind"]) == (1, kind)
    assert operand.replace("*", prefix) in finding["tensors"]
    assert finding["certainty"] == ("possible" if pair == "shared_workspace" else "certain")


def test_the_fixed_forms_are_clean(pairs):
    fixed = pairs("fixed")

    fixed.assert_clean()
    launches = "SELECT count(DISTINCT event) FROM access_log WHERE tensor LIKE '% of %blas%'"
    assert fixed.query(launches)[0][0] >= len(RACES)


def test_a_pointer_array_rules_out_clean(pairs, prefix):
    recording = pairs("pointer_array")

    assert (recording.status, recording.report["coverage"]["blind"]) == (3, ["blas"])
    assert recording.report["coverage"]["gaps"][0].startswith(f"{prefix}SgemmBatched finds")


def test_a_race_on_the_pointer_array_itself_is_found(pairs, prefix):
    recording = pairs("overwritten_pointer_array")

    assert recording.shapes == {(WAR, "kernel_launch", "memset_async", "certain")}
    assert f"C of {prefix}SgemmBatched" in recording.tensors


def test_a_call_that_fails_touches_nothing_and_leaves_no_gap(pairs):
    pairs("failed_call").assert_clean()


def test_an_unknown_type_rules_out_clean_and_the_rest_is_recorded(pairs, prefix):
    recording = pairs("unknown_type")

    assert (recording.status, recording.report["coverage"]["blind"]) == (3, ["blas"])
    operands = "SELECT tensor FROM access_log WHERE operation = 'kernel_launch' ORDER BY 1"
    assert recording.query(operands) == [(f"{one} of {prefix}GemmEx",) for one in "BC"]


def test_an_operand_ends_with_its_pinned_buffer(pairs):
    recording = pairs("past_the_end_of_pinned_memory")

    recording.assert_clean()
    assert recording.query("SELECT length FROM access_log WHERE tensor LIKE 'x of %'") == [(256,)]


def test_a_large_triangle_is_exact_in_part_and_bounded_in_whole(pairs):
    spans = "SELECT exact, offset, length, width, stride FROM access_log WHERE tensor LIKE 'C of %'"
    order, column = 1100, 2 * 1100 * 4

    assert set(pairs("large_triangle").query(spans)) == {
        (0, 0, (order - 1) * column + 4 * order, 4 * order, column),
        *((1, index * (column + 4), 4 * (order - index), 0, 0) for index in range(1024)),
    }


def test_the_copies_move_their_elements_and_are_recorded_as_copies(pairs):
    recording = pairs("copies")

    recording.assert_clean()
    assert recording.stdout == "1 2 3\n"
    spans = """
        SELECT mode, memory, length, width, stride FROM access_log WHERE operation = 'memcpy'
        ORDER BY event, mode
    """
    assert recording.query(spans) == [
        *[("read", "host", 4, 0, 0)] * 3,
        ("write", "device", 36, 4, 16),
        ("read", "device", 36, 4, 16),
        ("write", "pinned", 12, 0, 0),
    ]
