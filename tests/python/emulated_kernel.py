"""Runs one kernel on the CUDA emulator, in a process of its own since a failure is final there.

    emulated_kernel.py EMULATOR_FOLDER SOURCE DATA THREADS

SOURCE is a .ptx or .cu file with a kernel `probe`. Its one parameter points at the bytes of the
file DATA, which it may change. The exit status is 1 if the driver reports an error.
"""

import sys
from ctypes import (
    CDLL,
    Structure,
    byref,
    c_char_p,
    c_size_t,
    c_uint,
    c_void_p,
    create_string_buffer,
    pointer,
)
from pathlib import Path


class LaunchConfig(Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("cta", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


def check(result):
    if result != 0:
        sys.exit(f"CUDA error {result}")


def compile_to_ptx(folder, source):
    nvrtc = CDLL(str(folder / "libnvrtc.so"))
    program, size = c_void_p(), c_size_t()
    check(nvrtc.nvrtcCreateProgram(byref(program), source, b"probe", 0, None, None))
    options = (c_char_p * 1)(b"--gpu-architecture=sm_90")
    if nvrtc.nvrtcCompileProgram(program, len(options), options) != 0:
        nvrtc.nvrtcGetProgramLogSize(program, byref(size))
        log = create_string_buffer(size.value)
        nvrtc.nvrtcGetProgramLog(program, log)
        sys.exit(log.value.decode())
    check(nvrtc.nvrtcGetCUBINSize(program, byref(size)))
    ptx = create_string_buffer(size.value)
    check(nvrtc.nvrtcGetCUBIN(program, ptx))
    return ptx.value


def main(folder, source, data, threads):
    ptx = source.read_bytes()
    if source.suffix == ".cu":
        ptx = compile_to_ptx(folder, ptx)
    cuda = CDLL(str(folder / "libcuda.so.1"))
    module, kernel, memory = c_void_p(), c_void_p(), c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuModuleLoadData(byref(module), ptx))
    check(cuda.cuModuleGetFunction(byref(kernel), module, b"probe"))
    size = c_size_t(data.stat().st_size)
    contents = create_string_buffer(data.read_bytes(), size.value)
    check(cuda.cuMemAlloc_v2(byref(memory), size))
    check(cuda.cuMemcpyHtoDAsync_v2(memory, contents, size, None))
    config = LaunchConfig((1, 1, 1), (threads, 1, 1))
    check(cuda.cuLaunchKernelEx(byref(config), kernel, byref(pointer(memory)), None))
    check(cuda.cuMemcpyDtoHAsync_v2(contents, memory, size, None))
    data.write_bytes(contents.raw)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), int(sys.argv[4]))
