"""How much the PTX of a real ggml-cuda build tells of its kernels, and what that costs."""

import random
import re
import struct
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from release import CURRENT, SIMULATED, record_into

from harness import Result, cpu_seconds
from hazard_trace.tracer.kernels.arguments import Launch
from hazard_trace.tracer.kernels.kernel import Effects, Kernel
from hazard_trace.tracer.kernels.ptx import PtxModule
from hazard_trace.tracer.spool.layout import Compression
from hazard_trace.tracer.spool.ptx_files import read_ptx_file, unpacked
from hazard_trace.tracer.spool.records import DefinedKernel, SpooledLaunch
from hazard_trace.tracer.spool.segments import HEADER, list_segments
from hazard_trace.viewer.workflows.sweep.models import write_model
from llama_builds import DEMO_BUILD, fetch_build, fetch_cuda_build
from preloaded import Command

BUILD = 7880
SAMPLE = 400
QUANTISATIONS = ("F16", "Q4_0", "Q4_K_M", "Q8_0")
WORK = ("-sm", "row", "-p", "1,5,40,200", "-n", "2", "-fa", "0,1", "-r", "1", "-t", "1")

FAT_BINARY = struct.Struct("<4s2xHQ")
ENTRY = struct.Struct("<H2xIQI36xQ")
PTX_ENTRY = 1
SOME_ADDRESS = 0x7F00_0000_0000


class Outcome(NamedTuple):
    kernel: Kernel
    launch: Launch
    effects: Effects
    seconds: float

    @property
    def has_direction(self) -> bool:
        return self.effects.is_complete

    @property
    def has_sure_bytes(self) -> bool:
        """For each pointer that it touches."""
        extents = self.effects.extents
        sure = {one.target for one in extents if one.is_sure}
        return self.has_direction and sure == {one.target for one in extents}

    @property
    def is_exact(self) -> bool:
        return self.has_direction and all(one.is_sure for one in self.effects.extents)


def first_launch(module: PtxModule, symbol: str, launch: Launch) -> Outcome:
    found = []

    def analyse() -> None:
        kernel = Kernel(module, symbol)
        found.append((kernel, launch, kernel.effects(launch)))

    seconds = cpu_seconds(analyse)
    return Outcome(*found[0], seconds)


def modules_of(library: Path) -> Iterator[str]:
    """Its fat binaries each hold one PTX, packed with Zstandard."""
    with library.open("rb") as file:
        data = ELFFile(file).get_section_by_name(".nv_fatbin").data()  # type: ignore[union-attr]
    end = 0
    while (start := data.find(b"\x50\xed\x55\xba", end)) >= 0:
        _, header_size, size = FAT_BINARY.unpack_from(data, start)
        position, end = start + header_size, start + header_size + size
        while position < end:
            kind, header_size, size, packed_size, room = ENTRY.unpack_from(data, position)
            position += header_size
            if kind == PTX_ENTRY:
                packed = data[position : position + packed_size]
                yield unpacked(packed, Compression.ZSTD, room).decode()
            position += size


def made_up_launch(module: PtxModule, symbol: str) -> Launch:
    """Each word that may be a pointer is one, so no size is known and no branch is ruled out."""
    sizes = [one.size for one in module.function(symbol).parameters]
    words = [size - at >= 8 for size in sizes for at in range(0, size, 8)]
    arguments = b"".join(struct.pack("<Q", SOME_ADDRESS if word else 64) for word in words)
    pointers = tuple(8 * place for place, word in enumerate(words) if word)
    return Launch((2, 1, 1, 32, 4, 1), arguments, pointers)


def whole_build(library: Path) -> Iterator[Result]:
    """A kernel that only traps is a stub for another GPU, and is never launched."""
    texts = list(modules_of(library))
    kernels = [(text, name) for text in texts for name in re.findall(r"\.entry (\w+)", text)]
    sampled = defaultdict(list)
    for text, name in random.Random(1).sample(kernels, SAMPLE):
        sampled[text].append(name)
    outcomes: list[Outcome] = []
    for text, names in sampled.items():
        module = PtxModule(text)
        outcomes += (first_launch(module, name, made_up_launch(module, name)) for name in names)
    real = [one for one in outcomes if "never returns" not in one.effects.limit]
    note = f"{SAMPLE} of {len(kernels):,} at random, of which {SAMPLE - len(real)} only trap"
    yield share(
        "The build's kernels that get a direction", [one.has_direction for one in real], note
    )


def launches_in(spool: Path) -> dict[tuple[str, str], dict[Launch, None]]:
    """The distinct ones, by the kernel's file and symbol."""
    launches: dict[tuple[str, str], dict[Launch, None]] = defaultdict(dict)
    for segment in (one for segments in list_segments(spool).processes for one in segments):
        kernels = {}
        for _, record in segment.batch(HEADER.size, segment.used).others:
            if isinstance(record, DefinedKernel):
                kernels[record.id] = record.kernel.ptx_file, record.kernel.symbol
            elif isinstance(record, SpooledLaunch):
                launch = Launch(record.sizes, record.arguments, tuple(record.guesses))
                launches[kernels[record.kernel]][launch] = None
    return launches


def launched_kernels(folder: Path, programs: Path) -> Iterator[Outcome]:
    """With rows split over two GPUs, the recorder keeps each launch."""
    spool, original = folder / "spool", folder / "model.gguf"
    write_model(original)
    for kind in QUANTISATIONS:
        model = folder / f"{kind}.gguf"
        quantise: Command = [fetch_build(DEMO_BUILD) / "bin/llama-quantize", original, model, kind]
        subprocess.run(quantise, check=True, capture_output=True)
        command = [str(programs / "llama-bench"), "-m", str(model), *WORK]
        record_into(spool, CURRENT, command, *SIMULATED, "--devices", "2")
    for (file, symbol), launches in launches_in(spool).items():
        module = PtxModule(read_ptx_file(spool, file)[0])
        yield first_launch(module, symbol, next(iter(launches)))


def share(what: str, answers: list[bool], note: str = "") -> Result:
    note = "; ".join(filter(None, [f"{sum(answers)} of {len(answers)}", note]))
    return Result(what, [100 * sum(answers) / len(answers)], unit="%", note=note)


def repeat(outcome: Outcome, times: int) -> None:
    for _ in range(times):
        outcome.kernel.effects(outcome.launch)


def measure(folder: Path) -> Iterator[Result]:
    prefix = fetch_cuda_build(BUILD)
    yield from whole_build(prefix / "lib/libggml-cuda.so")
    launched = list(launched_kernels(folder, prefix / "bin"))
    yield share("Launched kernels that get a direction", [one.has_direction for one in launched])
    yield share("With sure bytes for each pointer", [one.has_sure_bytes for one in launched])
    yield share("With all their bytes exact", [one.is_exact for one in launched])
    times = [1000 * one.seconds for one in launched]
    note = f"the slowest takes {max(times):.0f} ms"
    yield Result("Analysis of a new kernel", times, at_most=50, unit="ms", note=note)
    again = [1000 * cpu_seconds(partial(repeat, one, 1000)) for one in launched]
    yield Result("The same launch again", again, unit="µs")
