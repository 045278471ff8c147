"""What small kernels touch, and when a launch is worked out anew. See `PROLOGUE` for registers."""

import pytest

from hazard_trace.tracer.kernels import kernel as analysis
from hazard_trace.tracer.kernels.extents import FROM_POINTER, Piece
from hazard_trace.tracer.kernels.kernel import Kernel, Launch, PtxModule
from support.random_ptx import ADDRESS, PROLOGUE, launch_of, module_of

STORE = "mad.wide.s32 %d8, %r0, 4, %d4; st.global.u32 [%d8], 0;"
GUARDED_STORE = f"setp.ge.s32 %p0, %r0, %r2; @%p0 ret; {STORE}"
REPEAT_WHILE_ZERO = "setp.eq.s32 %p0, %r5, 0; @%p0 bra again;"


def kernel_of(body, rest=""):
    return Kernel(PtxModule(module_of(f"{PROLOGUE}\n{body}\nret;", rest)), "k")


def sure(effects, target=0):
    return [one.piece for one in effects.extents if one.is_sure and one.target == target]


def bound(effects, target=0):
    return [one.piece for one in effects.extents if not one.is_sure and one.target == target]


def test_what_does_not_decide_an_address_makes_no_new_launch():
    kernel = kernel_of(f"ld.param.u32 %r3, [args+20]; {GUARDED_STORE} st.global.u32 [%d5], %r3;")
    first = kernel.effects(launch_of(numbers=(10, 1, 2)))

    assert sure(first) == [Piece(0, 40)]
    assert kernel.effects(launch_of(x=ADDRESS + 4096, numbers=(10, 3, 4))) is first


def test_what_decides_an_address_makes_a_new_launch():
    kernel = kernel_of(GUARDED_STORE)
    launches = [launch_of(numbers=(count, 0, 0)) for count in (10, 12, 99)]
    launches += [launches[-1]._replace(sizes=(3, 1, 1, 8, 1, 1)), launches[0]]

    assert [sure(kernel.effects(one))[0].width for one in launches] == [40, 48, 64, 96, 40]


def test_a_number_that_only_a_later_launch_reads_is_in_the_key_from_then_on():
    kernel = kernel_of(f"setp.eq.s32 %p0, %r2, 0; @%p0 ret; ld.param.u32 %r0, [args+20]; {STORE}")
    launches = [launch_of(numbers=(*pair, 0)) for pair in [(0, 1), (1, 1), (1, 2), (0, 2)]]

    assert [sure(kernel.effects(one)) for one in launches] == [[], [Piece(4, 4)], [Piece(8, 4)], []]


def test_directions_that_rest_on_a_zero_do_not_serve_a_launch_without_it(monkeypatch):
    monkeypatch.setattr(analysis, "MOST_EFFORT", 60)
    kernel = kernel_of(
        "add.s32 %r0, %r0, 1;" * 70
        + f"{STORE} ld.param.u64 %d1, [args+24]; setp.ne.s64 %p0, %d1, 0; @%p0 st.u8 [%d5], 0;"
    )

    without, with_it = (kernel.effects(launch_of(numbers=(0, 0, flag))) for flag in (0, 1))

    assert without.limit == with_it.limit == "it takes too long to follow"
    assert {one.target for one in without.extents} == {0}
    assert {one.target for one in with_it.extents} == {0, 8}


def test_ever_different_launches_get_only_directions_until_the_allowance_is_back(monkeypatch):
    monkeypatch.setattr(analysis, "_FIRST_ALLOWANCE", 200)
    monkeypatch.setattr(analysis, "_ALLOWANCE_PER_LAUNCH", 1)
    kernel = kernel_of(GUARDED_STORE)

    first, *_, last = (kernel.effects(launch_of(numbers=(n, 0, 0))) for n in range(1, 25))

    assert (last.limit, last.is_complete) == ("too many of its launches differ", True)
    assert (sure(last), len(bound(last)), bound(last, 8)) == ([], 1, [])
    assert all(kernel.effects(launch_of(numbers=(1, 0, 0))) is first for _ in range(100))
    assert sure(kernel.effects(launch_of(numbers=(24, 0, 0)))) == [Piece(0, 64)]


def test_a_kernel_without_parameters_can_use_up_its_allowance(monkeypatch):
    monkeypatch.setattr(analysis, "_FIRST_ALLOWANCE", 0)
    module = PtxModule(".global .u32 flag; .entry k() { st.global.u32 [flag], 1; ret; }")

    assert sure(Kernel(module, "k").effects(Launch((1,) * 6, b"", ())), "flag") == [Piece(0, 4)]


def test_iterations_are_sure_only_until_data_can_end_the_loop():
    kernel = kernel_of(f"""mov.u32 %r0, 0; again: {STORE} add.s32 %r0, %r0, 1;
        ld.u32 %r5, [%d5]; setp.eq.s32 %p0, %r5, 0; setp.ge.s32 %p1, %r0, 4; and.pred %p0, %p0, %p1;
        @%p0 ret; setp.lt.s32 %p0, %r0, 9; @%p0 bra again;""")

    effects = kernel.effects(launch_of())

    assert (sure(effects), bound(effects)) == ([Piece(0, 16)], [Piece(16, 20)])


def test_a_negative_quotient_is_rounded_towards_zero():
    effects = kernel_of(f"sub.s32 %r0, %r0, 5; div.s32 %r0, %r0, 4; {STORE}").effects(launch_of())

    assert min(piece.start for piece in sure(effects)) == -4


SPIN_WAITS = {
    "volatile": "ld.volatile.global.u32 %r5, [%d5];",
    "acquire": "ld.acquire.gpu.u32 %r5, [%d5];",
    "lock": "atom.global.cas.b32 %r5, [%d5], 1, 0;",
    "fence": "membar.gl; ld.global.u32 %r5, [%d5];",
    "float": "ld.volatile.f32 %r6, [%d5]; cvt.rzi.s32.f32 %r5, %r6;",
    "shuffle": "atom.add.u32 %r6, [%d5], 0; shfl.sync.idx.b32 %r5, %r6, 0, 31, -1;",
    "shared": "ld.volatile.u32 %r6, [%d5]; st.shared.u32 [0], %r6; ld.shared.u32 %r5, [0];",
}


@pytest.mark.parametrize("poll", SPIN_WAITS.values(), ids=SPIN_WAITS)
def test_nothing_is_sure_in_a_kernel_that_may_wait_for_another(poll):
    effects = kernel_of(f"again: {poll} {REPEAT_WHILE_ZERO} {STORE}").effects(launch_of())

    assert not any(one.is_sure for one in effects.extents)
    assert bound(effects) == [Piece(0, 64)]


def test_counting_atomically_in_a_loop_over_data_is_no_wait():
    loop = f"again: atom.add.u32 %r6, [%d5], 1; ld.u32 %r5, [%d5+4]; {REPEAT_WHILE_ZERO}"

    assert sure(kernel_of(loop + STORE).effects(launch_of())) == [Piece(0, 64)]


LENGTH = "ld.param.u64 %d6, [args+32]; sub.s64 %d1, %d6, %d4; cvt.u64.u32 %d0, %r0;"
RANGES = {
    "shifted": f"{LENGTH} shr.s64 %d1, %d1, 2; setp.ge.s64 %p0, %d0, %d1; @%p0 ret; {STORE}",
    "divided": f"{LENGTH} div.s64 %d1, %d1, 4; setp.ge.u64 %p0, %d0, %d1; @%p0 ret; {STORE}",
    "narrowed": f"{LENGTH} shr.u64 %d1, %d1, 2; cvt.u32.u64 %r2, %d1; {GUARDED_STORE}",
    "walked": f"""{LENGTH} mad.wide.u32 %d4, %r0, 4, %d4;
        again: setp.ge.u64 %p0, %d4, %d6; @%p0 ret; st.u32 [%d4], 0;
        add.s64 %d4, %d4, 64; bra again;""",
}


@pytest.mark.parametrize("body", RANGES.values(), ids=RANGES)
@pytest.mark.parametrize("pointers", [(0, 8, 32), (0, 8)], ids=["inside", "behind"])
def test_two_pointers_give_a_range(body, pointers):
    kernel = kernel_of(body)
    for start, size in [(0, 40), (0, 48), (240, 40), (240 + 512, 24)]:
        launch = launch_of(x=ADDRESS + start, end=ADDRESS + start + size)

        effects = kernel.effects(launch._replace(pointers=pointers))

        assert (sure(effects), bound(effects)) == ([Piece(0, size)], [])


def test_the_distance_to_another_allocation_leads_into_that():
    kernel = kernel_of(
        "sub.s64 %d1, %d5, %d4; shr.s64 %d1, %d1, 2; mad.lo.s64 %d4, %d1, 4, %d4;" + STORE
    )

    effects = kernel.effects(launch_of(y=ADDRESS + 4096))

    assert (sure(effects), sure(effects, 8)) == ([], [Piece(0, 64)])


STRAYS = {
    "loaded": "ld.u64 %d4, [%d5];",
    "loaded plus a distance": "sub.s64 %d1, %d5, %d4; ld.u64 %d4, [%d5]; add.s64 %d4, %d4, %d1;",
    "array of no size": "mov.u64 %d4, elsewhere;",
}


@pytest.mark.parametrize("body", STRAYS.values(), ids=STRAYS)
def test_an_address_from_elsewhere_is_stated(body):
    effects = kernel_of(body + STORE, ".extern .global .b8 elsewhere[];").effects(launch_of())

    assert (effects.follows_pointers, effects.is_complete) == (True, False)


def test_the_upper_half_of_128_loaded_bits_can_be_any_index():
    kernel = kernel_of("ld.b128 %q, [%d5]; mov.b128 {%d0, %d1}, %q; cvt.u32.u64 %r0, %d1;" + STORE)

    assert bound(kernel.effects(launch_of())) == [FROM_POINTER]


HARMLESS = {
    "pointer copied in halves": """ st.local.u64 [depot], %d4;
        ld.local.v2.u32 {%r5, %r6}, [depot]; st.local.v2.u32 [depot+8], {%r5, %r6};
        ld.local.u64 %d4, [depot+8];""",
    "grid's barrier": """mov.u32 %r5, %envreg2; mov.u32 %r6, %envreg1; mov.b64 %d1, {%r5, %r6};
        atom.add.u32 %r5, [%d1+4], 1;""",
    "cluster's shared memory": "cvta.shared.u64 %d1, 0; mapa.u64 %d1, %d1, 1; st.u8 [%d1], 0;",
}


@pytest.mark.parametrize("body", HARMLESS.values(), ids=HARMLESS)
def test_an_everyday_address_is_no_gap(body):
    effects = kernel_of(body + STORE).effects(launch_of())

    assert (sure(effects), effects.is_complete) == ([Piece(0, 64)], True)


BEFORE_THE_POINTER = {
    "rounded down": "and.b64 %d4, %d4, -1024; st.u8 [%d4], 0;",
    "chosen by data": """ld.u32 %r5, [%d5]; setp.eq.s32 %p0, %r5, 0; selp.b64 %d4, %d4, %d5, %p0;
        st.u8 [%d4+-512], 0;""",
}


@pytest.mark.parametrize("body", BEFORE_THE_POINTER.values(), ids=BEFORE_THE_POINTER)
def test_a_bound_reaches_back_as_far_as_is_known(body):
    (piece,) = bound(kernel_of(body).effects(launch_of(x=ADDRESS + 512)))

    assert piece.start <= -512 < piece.end


@pytest.mark.parametrize(
    ("load", "is_sure"),
    [
        ("cp.async.cg.shared.global [0], [%d4], 16;", True),
        ("cp.async.cg.shared.global [0], [%d4], 16, 16;", True),
        ("cp.async.cg.shared.global [0], [%d4], 16, %r2;", False),
        ("ld.global.v4.u32 {%r5, _, _, %r6}, [%d4];", False),
    ],
)
def test_a_load_that_may_read_less_is_a_bound(load, is_sure):
    (extent,) = kernel_of(load).effects(launch_of()).extents

    assert (extent.piece, extent.is_sure) == (Piece(0, 16), is_sure)


def test_only_the_programs_own_variables_count():
    names = ["own", "__nv_static_21__a1_own", "$str", "__cudart_i2opi_f", "_Z1fv$216"]
    loads = "".join(f"ld.global.u8 %r5, [{name}];" for name in names)

    kernel = kernel_of(loads, "".join(f".global .u32 {name};" for name in names))

    assert sorted(kernel.variables) == sorted(names[:2])
