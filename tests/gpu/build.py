"""The step that compiles the programs, all at once, for the GPU that is there."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .places import PROGRAMS, TEST_PROGRAMS
from .target import Target
from .versions import answer_of, compiler

Command = list[str | Path]
Plan = dict[str, Command | str]
"""For each file to make, the command without its output, or why it cannot be made."""

_FLAGS = ["-std=c++17", "-O1"]
_DRIVER: Command = [PROGRAMS / "pairs.cpp", PROGRAMS / "driver_api.cpp", "-ldl"]
_RUNTIME: Command = [PROGRAMS / "pairs.cpp", PROGRAMS / "runtime_api.cu", "-ldl"]
_RULES: Command = [PROGRAMS / "rule_pairs.cpp", f"-I{TEST_PROGRAMS}", "-lpthread"]
_ARGUMENTS = TEST_PROGRAMS / "kernel_pairs.cu"


def absence_of(program: str) -> str | None:
    """Why this step has not made that program."""
    note = Path(f"{program}.missing")
    if note.exists():
        return note.read_text()
    return None if Path(program).exists() else "its program was not built; see the build step"


def _host_compiler(*library_folders: str) -> Command:
    search = [f"-Wl,--disable-new-dtags,-rpath,{folder}" for folder in library_folders]
    return [os.environ.get("CXX", "c++"), *_FLAGS, *search]


def _cuda_plan(target: Target) -> Plan:
    shutil.copy(PROGRAMS / "kernels.ptx", "kernels")
    nvcc = compiler("nvcc")
    obstacle = _obstacle_to(nvcc, target)
    if not nvcc or obstacle:
        others = dict.fromkeys(["shared", "static", "rules", "arguments"], obstacle)
        return {"driver": [*_host_compiler(), *_DRIVER], **others}
    folders = _toolkit_libraries(nvcc)
    command: Command = [nvcc, *_FLAGS, f"-arch=sm_{_architecture(nvcc, target)}"]
    command += ["-allow-unsupported-compiler", "-Wno-deprecated-gpu-targets"]
    command += [f"-Xlinker=--disable-new-dtags,-rpath,{folder}" for folder in folders]
    command += ["-ccbin", os.environ.get("CXX", "c++")]
    return {
        "shared": [*command, "-cudart=shared", *_RUNTIME],
        "static": [*command, "-cudart=static", *_RUNTIME],
        "rules": [*command, "-cudart=shared", *_RULES],
        "arguments": [*command, "-cudart=shared", _ARGUMENTS],
        "driver": [*_host_compiler(*folders), *_DRIVER],
    }


def _obstacle_to(nvcc: str | None, target: Target) -> str:
    release = re.search(r"release (\d+)", answer_of(nvcc, "--version"))
    if not release:
        return "nvcc was not found; install the CUDA toolkit, or name it with NVCC=PATH"
    driver = target.driver_version.partition(".")[0]
    if driver and int(release[1]) > int(driver):
        return f"nvcc is of CUDA {release[1]}; install that of {driver}, or a newer driver"
    if not _architecture(nvcc, target):
        return "this nvcc no longer supports the GPU; name an older one with NVCC=PATH"
    return ""


def _architecture(nvcc: str | None, target: Target) -> int:
    """The GPU's own, or the newest before it that nvcc knows: the driver compiles its PTX."""
    known = map(int, re.findall(r"compute_(\d+)\b", answer_of(nvcc, "--list-gpu-arch")))
    return max((one for one in known if one <= target.compute_capability), default=0)


def _toolkit_libraries(nvcc: str) -> list[str]:
    """nvcc links to them, and leaves it to the program to find them again."""
    commands = answer_of(nvcc, "--dryrun", PROGRAMS / "runtime_api.cu")
    folders = {os.path.realpath(one) for one in re.findall(r'"-L([^"]+)"', commands)}
    return sorted(folder for folder in folders if not folder.endswith("stubs"))


def _hip_plan(target: Target) -> Plan:
    if not (hipcc := compiler("hipcc")):
        reason = "hipcc was not found; install ROCm's HIP compiler, or name it with HIPCC=PATH"
        return dict.fromkeys(["driver", "shared", "rules", "arguments"], reason)
    folder = f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib"
    architecture = "gfx1100" if target.standin else "native"
    command: Command = [hipcc, *_FLAGS, f"--offload-arch={architecture}"]
    linking = [*command, f"-Wl,-rpath,{folder}"]
    return {
        "shared": [*linking, *_RUNTIME],
        "rules": [*linking, *_RULES],
        "arguments": [*linking, "-nogpuinc", _ARGUMENTS],  # It declares what it needs.
        "kernels": [*command, "--genco", PROGRAMS / "runtime_api.cu"],
        "driver": [*_host_compiler(folder), "-DON_HIP", *_DRIVER],
    }


def _make(name: str, recipe: Command | str) -> bool:
    """Returns whether all is well."""
    if isinstance(recipe, str):
        Path(f"{name}.missing").write_text(recipe)
        print(f"{name}: not built: {recipe}\n", end="")
        return True
    command = [*map(str, recipe), "-o", name]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    failure = f"FAILED\n{' '.join(command)}\n{result.stdout}{result.stderr}"
    print(f"{name}: {failure if result.returncode else 'built'}\n", end="")
    return result.returncode == 0


def main() -> int:
    target = Target.load()
    plan = _cuda_plan(target) if target.runtime == "cuda" else _hip_plan(target)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return int(not all(list(pool.map(_make, plan, plan.values()))))


if __name__ == "__main__":
    sys.exit(main())
