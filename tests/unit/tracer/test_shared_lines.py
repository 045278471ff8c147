"""Runs of one build decode each address's source line only once."""

from hazard_trace.tracer.symbols import source_lines
from hazard_trace.tracer.symbols.elf import open_elf


def test_shared_lines_are_those_that_a_run_alone_finds(compiled, tmp_path, monkeypatch):
    with open_elf(compiled("idle.cpp")) as elf:
        (main,) = elf.get_section_by_name(".symtab").get_symbol_by_name("main")
        addresses = [1, main["st_value"], main["st_value"] + 1]
        alone = source_lines.find_source_lines(elf, addresses)
        monkeypatch.setenv(source_lines.SHARED_LINES, str(tmp_path))
        source_lines.find_source_lines(elf, addresses[:2])
        partly_known = source_lines.find_source_lines(elf, addresses)
        monkeypatch.delattr(source_lines, "_decode_lines")

        assert source_lines.find_source_lines(elf, addresses) == partly_known == alone
    assert [line.file.endswith("idle.cpp") for line in alone.values()] == [True, True]
