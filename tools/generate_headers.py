"""Writes the C++ headers that are derived from Python descriptions.

    python -I -S tools/generate_headers.py [FOLDER]

With FOLDER on its include path, C++ finds them as "generated/NAME". The script prints the files
that it read, so that a build knows when to run it again. It runs before anything is installed, so
a description may import only the standard library. To add a header, add a function to `HEADERS`.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from types import ModuleType

REPOSITORY = Path(__file__).resolve().parents[1]

# The repository's three folders, under the name that they are installed as.
sys.dont_write_bytecode = True
sys.modules["hazard_trace"] = ModuleType("hazard_trace")
sys.modules["hazard_trace"].__path__ = [str(REPOSITORY)]

from hazard_trace.sanitizer.rules.ggml_table import BACKEND_RULES  # noqa: E402
from hazard_trace.tracer.coverage import vendors  # noqa: E402
from hazard_trace.tracer.spool import layout  # noqa: E402
from hazard_trace.tracer.trace.events import GapKind  # noqa: E402

_UNSIGNED = {"B": "std::uint8_t", "H": "std::uint16_t", "I": "std::uint32_t"}


def camel_case(name: str) -> str:
    return name.title().replace("_", "")


def enum_lines(enum: type[Enum]) -> Iterator[str]:
    yield f"enum class {enum.__name__} : {_UNSIGNED[layout.ENUMS[enum].code]} {{"
    for number, member in layout.members_of(enum).items():
        yield f"    {camel_case(member.name)} = {number},"
    yield "};\n"


def struct_lines(record: type) -> Iterator[str]:
    """A struct of the record's fields, with a method that passes them on in their stored order."""
    fields = layout.encodings_of(record)
    yield f"struct {record.__name__} {{"
    for name, encoding in fields.items():
        yield f"    {encoding.cpp_type} {name}{{}};"
    yield "\n    template <class Visit> void visit_fields(Visit visit) const {"
    yield f"        visit({', '.join(fields)});"
    yield "    }\n};\n"
    # These are copied as they lie in memory.
    if record in (layout.SegmentHeader, layout.RecordHeader, layout.EventRecord):
        yield f"static_assert(sizeof({record.__name__}) == {layout.struct_of(record).size});\n"


def spool_layout() -> Iterator[str]:
    yield f"constexpr std::array<char, 8> kSpoolMagic{{{', '.join(map(str, layout.MAGIC))}}};"
    yield f"constexpr std::uint32_t kSpoolVersion = {layout.VERSION};"
    yield f"constexpr std::uint32_t kEventsLost = {layout.EVENTS_LOST};"
    yield f"constexpr std::uint32_t kProcessExited = {layout.PROCESS_EXITED};"
    yield f"constexpr std::uint32_t kHasExitStatus = {layout.HAS_EXIT_STATUS};"
    yield f"constexpr std::uint64_t kPythonFrame = {layout.PYTHON_FRAME:#x};\n"
    for enum in layout.ENUMS:
        yield from enum_lines(enum)
    for record in layout.LAYOUTS:
        yield from struct_lines(record)


def gap_kinds() -> Iterator[str]:
    yield "struct GapKind {\n    std::string_view name;\n};\n\nnamespace gaps {"
    for kind in GapKind:
        yield f'constexpr GapKind k{camel_case(kind.name)}{{"{kind}"}};'
    yield f'constexpr GapKind kUnhookedCall{{"{layout.UNHOOKED_CALL}"}};'
    yield "} // namespace gaps\n"


def backend_rules() -> Iterator[str]:
    """The columns that the recorder needs, to stop watching bytes neither early nor late."""
    columns = (
        "stages_pageable_uploads",
        "finishes_pageable_uploads",
        "finishes_pageable_downloads",
        "copies_on_destination",
        "remote",
    )
    yield "struct BackendRules {"
    yield from (f"    bool {column};" for column in columns)
    yield "};\n\ninline BackendRules rules_of(std::string_view backend) {"
    for backend, rules in BACKEND_RULES.items():
        values = ", ".join(str(getattr(rules, column)).lower() for column in columns)
        yield f'    if (backend == "{backend}") return {{{values}}};'
    yield "    return {};\n}\n"


def vendor_names() -> Iterator[str]:
    for name in ("CAMEL_CASE_PREFIXES", "OTHER_PREFIXES", "VENDOR_LIBRARIES", "VENDOR_FAMILIES"):
        texts = ", ".join(f'"{text}"' for text in getattr(vendors, name))
        yield f"constexpr const char* k{camel_case(name)}[] = {{{texts}}};"


HEADERS: dict[str, Callable[[], Iterable[str]]] = {
    "spool_layout.h": spool_layout,
    "gap_kinds.h": gap_kinds,
    "backend_rules.h": backend_rules,
    "vendors.h": vendor_names,
}
"""The lines of each header, which go inside the namespace."""


def write_header(path: Path, lines: Iterable[str]) -> None:
    """A header that is up to date is left untouched, so that nothing is compiled again."""
    opening = (
        "// Written by tools/generate_headers.py. Do not edit.\n#pragma once\n\n"
        "#include <array>\n#include <cstdint>\n#include <string_view>\n\nnamespace hazard {\n"
    )
    text = "\n".join([opening, *lines, "} // namespace hazard\n"])
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    for folder in sys.argv[1:]:
        for name, lines in HEADERS.items():
            write_header(Path(folder, "generated", name), lines())
    for name, module in sys.modules.items():
        if name == __name__ or name.startswith("hazard_trace."):
            print(Path(str(module.__file__)).resolve())


if __name__ == "__main__":
    main()
