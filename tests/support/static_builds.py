"""Static programs and libraries, linked from the object files of the newest build."""

import subprocess
from functools import cached_property

from support import upstream
from support.builds import compile_program

GGML = upstream.SOURCE / "ggml"
INCLUDES = [f"-I{GGML}/include", f"-I{GGML}/src", f"-I{upstream.BUILD}/ggml/src"]
OTHER_TOOLS = ("/examples/", "/perplexity/", "/llama-bench/", "/CMakeFiles/3.", "/CMakeFiles/4.")


class StaticBuilds:
    def __init__(self, folder):
        self.folder = folder
        self._exports = folder / "exports.map"
        self._exports.write_text("{ global: main; local: *; };")

    @property
    def hiding(self):
        """The flags for a library that exports only its main."""
        return "-shared", f"-Wl,--version-script={self._exports}"

    def scenarios(self, name, *flags, recompiled=()):
        return self._link(name, [self._scenarios, *self._ggml(recompiled)], flags)

    def server(self, name, *flags, recompiled=()):
        unwanted = (*OTHER_TOOLS, "/build/ggml/")
        objects = [x for x in upstream.BUILD.rglob("*.o") if not any(y in str(x) for y in unwanted)]
        # Looking up source lines would take as long as the run.
        return self._link(name, [*objects, *self._ggml(recompiled)], ["-Wl,--strip-debug", *flags])

    def recompile(self, sources, *flags):
        """Object files that replace the build's. Without -fPIC, a file's own calls are inlined."""
        defines = ["-DNDEBUG", "-D_GNU_SOURCE", "-DGGML_USE_CPU", "-DGGML_SCHED_MAX_COPIES=4"]
        folder = self.folder / "".join(flags)
        folder.mkdir()
        for source in sources:
            command = ["cc", "-c", *flags, *defines, *INCLUDES, GGML / "src" / source]
            subprocess.run([*command, "-o", folder / f"{source}.o"], check=True)
        return [folder / f"{source}.o" for source in sources]

    @cached_property
    def released(self):
        """As a static Release build has them, but ready for --gc-sections."""
        sources = ["ggml-backend.cpp", "ggml-backend-reg.cpp", "ggml.c"]
        return self.recompile(sources, "-O3", "-ffunction-sections", "-fdata-sections")

    @cached_property
    def _scenarios(self):
        return compile_program("scenarios.cpp", self.folder / "main.o", "-c", "-fPIC", *INCLUDES)

    def _ggml(self, recompiled):
        replaced = {one.name for one in recompiled}
        kept = [one for one in (upstream.BUILD / "ggml").rglob("*.o") if one.name not in replaced]
        return [*recompiled, *kept]

    def _link(self, name, objects, flags):
        output = self.folder / name
        subprocess.run(["c++", "-fopenmp", *objects, *flags, "-ldl", "-o", output], check=True)
        return output
