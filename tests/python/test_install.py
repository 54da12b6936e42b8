"""Each way to get Tenon, in an empty folder and with none of the build's environment."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from programs import BUILD, SOURCE, installed, output, run

LONG = "TENON_TEST_LONG" in os.environ
long = pytest.mark.skipif(not LONG, reason="./dev test --long runs it")
PROJECT = """cmake_minimum_required(VERSION 3.25)
project(App CXX)
{}
add_executable(generate generate.cpp)
target_link_libraries(generate PRIVATE Tenon::models)
"""


def bare(program, *words, **variables):
    settings = (f"{name}={value}" for name, value in variables.items())
    return output("-i", "TENON_STRATEGY=default", *settings, program, *words, program="env")


def cached(name):
    return re.search(
        rf"(?m)^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text() + f"{name}:X="
    )[1]


@pytest.fixture(scope="module")
def expected(llama):
    return output("run", llama.gguf, "The quick", "-n", 16)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    output("--config", BUILD / "CPackConfig.cmake", "-B", folder, program="cpack")
    (archive,) = folder.glob("tenon-*.tar.gz")
    shutil.unpack_archive(archive, folder / "first", filter="data")
    return next((folder / "first").iterdir()).rename(folder / "moved here")


def test_the_archive_runs_anywhere_on_its_own_libraries(prefix, llama, expected):
    assert bare(prefix / "bin/tenon", "run", llama.gguf, "The quick", "-n", 16) == expected
    plugins = list(prefix.glob("lib/tenon/plugins/*.so"))
    assert len(plugins) == len(list(BUILD.glob("lib/tenon/plugins/*.so")))
    for file in [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]:
        needs = bare(shutil.which("ldd"), file)
        assert "not found" not in needs, file
        assert str(SOURCE) not in needs, file
    own = [prefix / "bin/tenon", *prefix.glob("lib/libtenon*.so.*"), *plugins]
    print(f"{sum(file.stat().st_size for file in own) / 1e6:.1f} MB")
    assert sum(file.stat().st_size for file in own) < 30e6


def test_the_archive_has_the_manual(prefix):
    assert (prefix / "share/doc/tenon/README.md").read_text() == (SOURCE / "README.md").read_text()
    assert (prefix / "share/doc/tenon/docs/plugins.md").exists()


def test_a_moved_install_opens_no_library_from_where_it_was_built(prefix):
    folders = [str(SOURCE), *filter(None, cached("CMAKE_PREFIX_PATH").split(";"))]
    for file in [prefix / "bin/tenon", *prefix.glob("lib/tenon/plugins/*.so")]:
        for folder in folders:
            libraries = re.escape(os.fsencode(folder)) + rb"[^\0]*/lib\b"
            assert not re.findall(libraries, file.read_bytes()), file


def test_the_archives_vulkan_plugin_finds_its_compiler_and_a_loader(prefix):
    drivers = {"VK_ADD_DRIVER_FILES": os.environ.get("VK_ADD_DRIVER_FILES", "")}
    if "vulkan:0" not in output("devices") or not (prefix / "lib/tenon/libshaderc.so.1").exists():
        pytest.skip("there is no Vulkan device, or shaderc is the system's")
    log = prefix.parent / "loader"
    words = ("bench", "matmul", 4, 4, 4, "--device", "vulkan", "--strict", "--repeats", 1)
    bare(prefix / "bin/tenon", *words, LD_DEBUG="files", LD_DEBUG_OUTPUT=log, **drivers)
    said = "".join(file.read_text() for file in prefix.parent.glob("loader.*"))
    assert re.search(r"calling init: .*moved here/.*libshaderc", said)
    assert re.search(r"calling init: ((/usr)?/lib|.*moved here/).*libvulkan\.so", said)


def test_dev_exec_gives_a_python_that_imports_the_package(tmp_path):
    if BUILD != SOURCE / "build" or not list(BUILD.glob("python/tenon/_native*.so")):
        pytest.skip("./dev has not built the Python package")
    for name in ("python", "python3"):
        (tmp_path / name).symlink_to(shutil.which("false"))
    machine = {"program": SOURCE / "dev", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    script = "import tenon; print(tenon.__file__)"
    for words in (("python", "-c", script), ("env", "python3", "-c", script)):
        assert output("exec", *words, **machine).startswith(str(BUILD / "python"))


def configure_as_pip_does(folder, hidden, *options):
    """On a stand-in for a bare machine, where CMake finds no file of the hidden kinds. Returns the
    one error."""
    done = run(
        *("-S", SOURCE, "-B", folder, "-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={installed('ninja')}"),
        *("-DSKBUILD=2", "-DTENON_TESTS=OFF", "-DTENON_CONFORMANCE=OFF", *options),
        f"-DCMAKE_FIND_ROOT_PATH={folder}",
        *(f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in hidden),
        program="cmake",
    )
    assert done.returncode != 0
    assert done.stderr.count("CMake Error") == 1, done.stderr
    return done.stderr


def test_missing_libraries_make_one_message_with_the_command_for_debian(tmp_path):
    if not (os.path.exists("/usr/bin/g++") and shutil.which("apt-get")):
        pytest.skip("it needs Debian's compiler")
    compilers = ("-DCMAKE_C_COMPILER=/usr/bin/gcc", "-DCMAKE_CXX_COMPILER=/usr/bin/g++")
    options = (*compilers, "-DCMAKE_DISABLE_FIND_PACKAGE_PkgConfig=ON")
    said = configure_as_pip_does(tmp_path, ("INCLUDE", "LIBRARY", "PACKAGE"), *options)
    named = set(re.search(r"apt-get install -y (.*)", said)[1].split())
    listed = re.search(r"debian_packages=\(([^)]*)", (SOURCE / "dev").read_text())[1]
    headers = set(re.findall(r"\S+-(?:dev|headers)", listed.replace("boost1.81", "boost")))
    assert named >= (headers - {"libgtest-dev"}) | {"pkg-config", "python3-dev"}


def test_a_machine_without_a_compiler_or_apt_gets_the_command_for_conda(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    said = configure_as_pip_does(tmp_path, ("INCLUDE", "LIBRARY", "PACKAGE", "PROGRAM"))
    named = set(re.search(r"conda install -y -c conda-forge (.*)", said)[1].split())
    listed = set(re.findall(r"- ([\w-]+)", (SOURCE / "environment.yml").read_text()))
    assert {"cxx-compiler", "libboost-headers", "libhwy", "onnx", "openssl"} <= named
    assert named <= listed | {"openssl"}


def test_no_package_is_made_without_the_cpu_plugin(tmp_path):
    names = ("CMAKE_PREFIX_PATH", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")
    options = [f"-D{name}={cached(name)}" for name in names]
    said = configure_as_pip_does(tmp_path, (), *options, "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON")
    assert "Highway" in said
    assert "libhwy" in said


def test_each_component_installs_by_itself(tmp_path):
    def files(component):
        folder = tmp_path / component
        output("--install", BUILD, "--prefix", folder, "--component", component, program="cmake")
        return {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}

    assert files("cpu") == {"lib/tenon/plugins/libtenon_cpu.so"}
    core = files("core")
    assert {"bin/tenon", "lib/libtenon.so.1", "include/tenon/abi/types.h"} <= core
    assert not any("plugins" in name or "sdk" in name for name in core)


def build_project(folder, finding, *options):
    (folder / "CMakeLists.txt").write_text(PROJECT.format(finding))
    shutil.copy(SOURCE / "examples/generate.cpp", folder)
    output("-S", folder, "-B", folder / "build", "-G", "Ninja", *options, program="cmake")
    output("--build", folder / "build", program="cmake", timeout=3600)
    return folder / "build/generate"


def test_find_package_and_pkg_config(prefix, llama, expected, tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}"]
    options += ["-DCMAKE_CXX_COMPILER=/usr/bin/c++"] * os.path.exists("/usr/bin/c++")
    program = build_project(tmp_path, "find_package(Tenon 1.0 REQUIRED)", *options)
    assert bare(program, llama.gguf, "The quick") == expected

    (tmp_path / "prefix").symlink_to(prefix)
    search = {"PKG_CONFIG_PATH": tmp_path / "prefix/lib/pkgconfig"}
    flags = output("--cflags", "--libs", "tenon-models", program="pkg-config", **search).split()
    source = SOURCE / "examples/quantized_block_in_c.c"
    output(source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", tmp_path / "block", program="cc")
    assert bare(tmp_path / "block") == "y[0] = 35\n"


def test_the_manuals_cpp_compiles(prefix, tmp_path):
    pages = "".join(page.read_text() for page in [SOURCE / "README.md", *SOURCE.glob("docs/*.md")])
    pieces = re.findall(r"(?s)```cpp\n(.*?)```", pages)
    headers = ["tenon", "onnx", "models", "engine", "external", "program", "quantization"]
    text = "".join(f'#include "tenon/{name}.hpp"\n' for name in headers)
    text += "#include <atomic>\n#include <iostream>\nusing namespace tenon;\n"
    text += "using sdk::ProgramBuilder, sdk::Memory, sdk::Term;\n"
    text += "extern Context context; extern Graph graph; extern Value x, weights;\n"
    text += "extern Tensor ids, mask; extern Model model; extern void *stream, *address;\n"
    text += "extern Graph prefill_graph, decode_graph; extern Value input; extern char* path;\n"
    text += "extern std::vector<Tensor> inputs, outputs; extern std::span<std::byte> bytes;\n"
    text += "extern Value router, gate_weights, up_weights, down_weights;\n"
    text += "extern Value q, keys, values, lengths, pages, starts;\n"
    for number, piece in enumerate(pieces):
        text += f"void piece{number}() {{\n{piece}}}\n"
    (tmp_path / "manual.cpp").write_text(text)
    assert len(pieces) > 3
    output(
        "-std=c++20",
        "-fsyntax-only",
        "-I",
        prefix / "include",
        tmp_path / "manual.cpp",
        program="c++",
    )


def dependencies():
    """Building from source needs them, wherever the build under test found its own."""
    return {
        "CMAKE_PREFIX_PATH": cached("CMAKE_PREFIX_PATH").replace(";", os.pathsep),
        "CMAKE_CXX_COMPILER_LAUNCHER": cached("CMAKE_CXX_COMPILER_LAUNCHER"),
    }


@long
def test_fetch_content_from_a_git_url(llama, expected, tmp_path, monkeypatch):
    for name, value in dependencies().items():
        monkeypatch.setenv(name, value)
    commit = output("-C", SOURCE, "rev-parse", "HEAD", program="git").strip()
    finding = f"""include(FetchContent)
FetchContent_Declare(Tenon GIT_REPOSITORY "{SOURCE.as_uri()}" GIT_TAG {commit})
FetchContent_MakeAvailable(Tenon)"""
    program = build_project(tmp_path, finding, "-DTENON_PLUGINS=cpu")
    assert bare(program, llama.gguf, "The quick") == expected


@long
def test_pip_builds_a_wheel_from_a_git_url_and_it_installs(llama, expected, tmp_path):
    installed("git")
    output("-m", "venv", tmp_path / "venv", program=sys.executable)
    scripts = tmp_path / "venv/bin"
    pip = {"program": scripts / "pip", "cwd": tmp_path, "timeout": 3600}
    output("wheel", "--no-deps", f"git+{SOURCE.as_uri()}", **pip, **dependencies())
    output("install", *Path(tmp_path).glob("tenon-*.whl"), **pip)
    script = "import sys, tenon\n"
    script += "print(*tenon.LanguageModel(sys.argv[1]).generate('The quick', 16), sep='')"
    assert bare(scripts / "python", "-c", script, llama.gguf, PYTHONUTF8=1) == expected
    assert bare(scripts / "tenon", "run", llama.gguf, "The quick", "-n", 16) == expected
    for file in (tmp_path / "venv").glob("lib/*/site-packages/tenon/**/*.so*"):
        assert str(SOURCE) not in bare(shutil.which("ldd"), file), file
