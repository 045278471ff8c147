"""Malformed and huge PTX is given up quickly, and raises nothing."""

import re
import time
from random import Random

import pytest

from hazard_trace.tracer.kernels import kernel as analysis
from hazard_trace.tracer.kernels.kernel import Kernel, PtxModule
from support.random_ptx import PROLOGUE, Writer, launch_of, module_of

STORE = "mad.wide.s32 %d8, %r0, 4, %d4; st.global.u32 [%d8], 0;"
DATA = "ld.u32 %r5, [%d5]; setp.eq.s32 %p0, %r5, 0;"
MOST_SECONDS = 3
"""Of processor time. Each case takes a small part of that, and minutes if it is quadratic."""


def effects_of(text):
    return Kernel(PtxModule(text), "k").effects(launch_of())


def kernel(body, rest=""):
    return module_of(f"{PROLOGUE}\n{body}\n{STORE} ret;", rest)


def each(count, line):
    return "".join(line.replace("#", str(n)).replace("^", str(n + 1)) for n in range(count))


HUGE = {
    "instructions": lambda: kernel("add.s32 %r0, %r0, 1;" * 200_000),
    "operands": lambda: kernel("mov.b32 %r0, {" + "%r0," * 2_000_000 + "%r0};"),
    "brackets": lambda: kernel("ld.u32 %r0, " + "[" * 200_000 + ";"),
    "attributes": lambda: kernel("", ".global " * 20_000 + ";"),
    "dimensions": lambda: kernel("", ".global .b8 x" + "[999999999999999999]" * 100_000 + ";"),
    "headers": lambda: ".entry k(" * 50_000 + "/*" * 50_000,
    "scopes": lambda: kernel("{ .reg .b32 t<200>;" * 100_000),
    "assertions": lambda: kernel(DATA + "@%p0 trap;" * 4000),
    "ladder": lambda: kernel(
        DATA + each(4000, "@%p0 bra a#;") + each(4000, "a#: neg.s32 %r0, %r0;")
    ),
    "nested loops": lambda: kernel(
        DATA + each(3000, "a#: neg.s32 %r0, %r0;") + each(3000, "@%p0 bra a#;")
    ),
    "conditions": lambda: kernel(DATA + "xor.pred %p0, %p0, %p0;" * 40 + "@%p0 ret;"),
    "terms": lambda: kernel("ld.u8 %r5, [%d5]; add.s32 %r0, %r0, %r5;" * 3000),
    "calls": lambda: kernel("call f0;", each(40, ".func f#() { call f^; call f^; ret; }")),
    "local cells": lambda: kernel(
        each(9000, "st.local.u8 [depot+#], 1;") + "ld.local.u8 %r0, [depot];"
    ),
    "strides": lambda: kernel(
        each(250, "mad.wide.s32 %d8, %r0, 1#, %d4; st.u8 [%d8], 0; st.u8 [%d4+9#1], 0;")
    ),
}


@pytest.mark.parametrize("make", HUGE.values(), ids=HUGE)
def test_a_huge_kernel_takes_little_time(make):
    text, start = make(), time.process_time()

    effects = effects_of(text)

    assert time.process_time() - start < MOST_SECONDS
    assert "failed" not in effects.limit
    assert effects.extents or not effects.is_complete


@pytest.mark.parametrize(
    "text",
    [
        "",
        kernel("")[:-10],
        kernel("bra nowhere;"),
        kernel("twice: twice:"),
        kernel("endless: bra endless;"),
        kernel("ld.global %r0, [%d4];"),
        kernel("st.global.u32 %d4, 0;"),
        kernel("cvt %r0, %r0;"),
        kernel("mov {%r0, %r1}, %d4;"),
        kernel("frobnicate.u32 [%d4];"),
        kernel("").replace("args[40]", "args[48]"),
    ],
    ids=range(11),
)
def test_a_malformed_kernel_may_do_anything(text):
    effects = effects_of(text)

    assert not effects.is_complete
    assert effects.limit and "failed" not in effects.limit


def mutated(text, random):
    tokens = re.findall(r"[\w%$]+|\s+|.", text)
    odd = ["", "", "{", "}", "[", ",", ";", "0", "-1", "9" * 30, "b0", "b128", "v4", "pred", "²"]
    for _ in range(random.randint(1, 4)):
        tokens[random.randrange(len(tokens))] = random.choice([*odd, *random.sample(tokens, 15)])
    return "".join(tokens)


def test_no_mutation_makes_the_analysis_fail():
    for seed in range(150):
        random = Random(seed)
        text = mutated(module_of("\n".join(Writer(random).lines)), random)

        assert "failed" not in effects_of(text).limit, seed


@pytest.mark.parametrize("stage", ["Slice", "Interpreter", "bytes_at"])
def test_a_fault_of_the_analysis_costs_only_the_kernels_bytes(stage, monkeypatch):
    monkeypatch.setattr(analysis, stage, None)

    effects = effects_of(kernel(""))

    assert not effects.is_complete
    assert effects.limit == "hazard-trace failed on its PTX with TypeError; please report that"
