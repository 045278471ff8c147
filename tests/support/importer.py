"""Makes small ELF files that import and export chosen names."""

import os
import subprocess


def link(output, *flags, imports=(), exports=(), shared=True):
    """Nothing calls the imports, and nothing needs to define them."""
    lines = [f'extern "C" void {name}();' for name in imports]
    lines += [f'extern "C" void {name}() {{}}' for name in exports]
    lines.append(f"void (*imported[])() = {{{', '.join([*imports, 'nullptr'])}}};")
    if not shared:
        lines.append("int main() {}")
    kind = ["-shared"] if shared else ["-Wl,--unresolved-symbols=ignore-all,-E"]
    output.parent.mkdir(parents=True, exist_ok=True)
    source = [os.environ.get("CXX", "c++"), "-fPIC", "-x", "c++", "-", "-x", "none"]
    command = [*source, *kind, "-o", output, "-Wl,--no-as-needed", *flags]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
    return output
