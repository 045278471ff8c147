"""A program starts on a stand-in whatever it imports, and a call to what is missing is named."""

import shutil
import sys

import pytest

from support.builds import compile_program


@pytest.fixture
def build(tmp_path):
    """Compiles C++ text with BIND_NOW. The libraries in `vendor/` are gone when a program runs."""
    (tmp_path / "vendor").mkdir()

    def compile_text(name, text, *flags):
        source = tmp_path / "source.cpp"
        source.write_text(text)
        output = tmp_path / name
        kind = ["-shared", "-fPIC", f"-Wl,-soname,{output.name}"] if ".so" in name else []
        link = ["-Wl,-z,now,--no-as-needed", f"-Wl,-rpath-link,{tmp_path / 'vendor'}"]
        return compile_program(source, output, *kind, *link, f"-Wl,-rpath,{tmp_path}", *flags)

    return compile_text


@pytest.fixture
def start(run, build, tmp_path):
    def without_vendor(device, *command):
        shutil.rmtree(tmp_path / "vendor")
        recording = run(command, "--simulate", device)
        assert "no version information" not in recording.stderr
        return recording

    return without_vendor


def calling(declarations, call):
    return f"""{declarations}
        extern "C" int dprintf(int, const char*, ...);
        int main() {{ dprintf(1, "started\\n"); {call}; }}"""


@pytest.mark.parametrize(
    ("device", "library", "function", "version"),
    [
        ("hip", "librocsolver.so.0", "rocsolver_sgetrf", ""),
        ("hip", "librocblas.so.9", "rocblas_zher2k", ""),
        ("hip", "libhsa-runtime64.so.1", "hsa_init", "ROCR_1"),
        ("hip", "libamdhip64.so.6", "__hipRegisterTexture", ""),
        ("cuda", "libcufft.so.11", "cufftPlan1d", "libcufft.so.11"),
        ("cuda", "libcudart.so.12", "__cudaRegisterManagedVar", ""),
    ],
)
def test_a_library_that_is_not_installed(
    build, start, tmp_path, device, library, function, version
):
    script = tmp_path / "versions.map"
    script.write_text(f"{version} {{ global: *; }};")
    vendor = build(
        f"vendor/{library}", f'extern "C" void {function}() {{}}', f"-Wl,--version-script={script}"
    )
    program = build("program", calling(f'extern "C" void {function}();', f"{function}()"), vendor)

    recording = start(device, program)

    assert recording.stdout == "started\n"
    recording.assert_inconclusive(f"does not support {function}")


def test_a_library_that_is_reached_only_through_another(build, start):
    rocblas = build("vendor/librocblas.so.4", 'extern "C" void rocblas_zher2k() {}')
    hipblas = build("vendor/libhipblas.so.2", "", rocblas)
    text = 'extern "C" void rocblas_zher2k(); void work() { rocblas_zher2k(); }'
    plugin = build("libplugin.so", text, hipblas)

    recording = start("hip", build("program", calling("void work();", "work()"), plugin))

    assert recording.stdout == "started\n"
    recording.assert_inconclusive("does not support rocblas_zher2k")


def test_a_wheels_own_copy_of_the_runtime_defines_nothing_for_others(build, start):
    definition = 'extern "C" void __cudaInitModule() {}'
    bundled = build("libcudart.faf08d9a.so.13", definition)
    runtime = build("vendor/libcudart.so.13", definition)
    text = 'extern "C" void __cudaInitModule(); void work() { __cudaInitModule(); }'
    plugin = build("libplugin.so", text, runtime)
    calls = f'dlopen("{bundled}", RTLD_NOW); dprintf(1, "%d", !!dlopen("{plugin}", RTLD_NOW))'

    recording = start("cuda", build("program", calling("#include <dlfcn.h>", calls)))

    assert recording.stdout == "started\n1"


def test_variables_and_cxx_functions(build, start):
    text = "int rocblas_a = 1, rocblas_b = 1; namespace hipblaslt_ext { void tune() {} }"
    vendor = build("vendor/libhipblaslt.so.0", text)
    plugin = build("libplugin.so", "extern int rocblas_b; int b() { return ++rocblas_b; }", vendor)
    declarations = "extern int rocblas_a; int b(); namespace hipblaslt_ext { void tune(); }"
    calls = 'dprintf(1, "%d %d\\n", rocblas_a, b()); hipblaslt_ext::tune()'

    recording = start("hip", build("program", calling(declarations, calls), plugin, vendor))

    assert recording.stdout == "started\n0 1\n"
    recording.assert_inconclusive("does not support _ZN13hipblaslt_ext4tuneEv")


def test_installed_libraries_and_the_programs_own_functions_are_left_alone(build, start):
    runtime = build("vendor/libamdhip64.so.6", "")
    installed = build("librocsolver.so.0", 'extern "C" int rocsolver_sgetrf() { return 3; }')
    own = build("libown.so", 'extern "C" int hipCheck() { return 4; }', "-Wl,--hash-style=sysv")
    declarations = 'extern "C" int rocsolver_sgetrf(); extern "C" int hipCheck();'
    calls = 'dprintf(1, "%d %d\\n", rocsolver_sgetrf(), hipCheck())'
    program = build("program", calling(declarations, calls), runtime, installed, own)

    assert start("hip", program).stdout == "started\n3 4\n"


def test_a_library_that_is_only_tried_with_dlopen_stays_absent(start):
    program = "import ctypes; print(ctypes.CDLL(None).dlopen(b'librocsolver.so.99', 2))"

    assert start("hip", sys.executable, "-c", program).stdout == "0\n"


def test_rocblas_gives_its_version(start):
    program = """if True:
        from ctypes import *
        rocblas, size = CDLL("librocblas.so.4"), c_size_t()
        rocblas.rocblas_get_version_string_size(byref(size))
        text = create_string_buffer(size.value)
        short = rocblas.rocblas_get_version_string(text, c_size_t(size.value - 1))
        print(short, rocblas.rocblas_get_version_string(text, size), text.value.decode())"""

    assert start("hip", sys.executable, "-c", program).stdout == "4 0 4.0.0\n"
