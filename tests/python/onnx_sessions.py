"""ONNX models through the C API, in this process."""

import ctypes
import functools
import os

import ml_dtypes
import numpy as np
import onnx
from programs import DEVICE, call, create, library

TYPES = [
    None,
    *(np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
    *(np.bool_, np.int8, np.uint8, np.int16, np.int32, np.int64),
    *[None] * 4,
    *(np.float64, np.uint16, np.uint32, np.uint64),
]


class TensorInfo(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint32) for name in ("size", "type", "rank", "reserved")),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    ]


@functools.cache
def context_on(device):
    settings = (ctypes.c_char_p * 1)(b"strict=true")
    options = (ctypes.c_uint64 * 4)(32 | 1 << 32, ctypes.addressof(settings))
    return create("context_create", create("runtime_create", options), device.encode())


def to_device(context, array):
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    tensor = create("tensor_create", context, TYPES.index(array.dtype.type), shape, array.ndim)
    call("tensor_write", tensor, array.tobytes(), ctypes.c_uint64(array.nbytes))
    return tensor


def to_host(tensor):
    library().tenon_tensor_info.restype = ctypes.POINTER(TensorInfo)
    info = library().tenon_tensor_info(tensor).contents
    array = np.empty(info.shape[: info.rank], TYPES[info.type])
    call("tensor_read", tensor, ctypes.c_void_p(array.ctypes.data), ctypes.c_uint64(array.nbytes))
    return array


class OnnxSession:
    def __init__(self, path, device=DEVICE, exact=False):
        self.context = context_on(device)
        model = create("onnx_model_open", os.fsencode(path))
        options = (ctypes.c_uint32 * 2)(8, int(exact))
        self.handle = create("onnx_session_create", self.context, model, options)
        library().tenon_onnx_model_output.restype = ctypes.c_void_p
        self.output_count = 0
        while library().tenon_onnx_model_output(model, self.output_count):
            self.output_count += 1
        library().tenon_onnx_model_release(model)

    def __del__(self):
        library().tenon_onnx_session_release(getattr(self, "handle", None))

    def __call__(self, *arrays):
        inputs = [to_device(self.context, np.asarray(each)) for each in arrays]
        outputs = (ctypes.c_void_p * self.output_count)()
        try:
            given = (ctypes.c_void_p * len(inputs))(*inputs)
            call("onnx_session_run", self.handle, given, len(inputs), outputs, len(outputs))
            return [to_host(ctypes.c_void_p(each)) for each in outputs]
        finally:
            for each in [*inputs, *map(ctypes.c_void_p, outputs)]:
                library().tenon_tensor_release(each)


def supported_ops():
    library().tenon_onnx_op.restype = ctypes.c_char_p
    names = []
    while name := library().tenon_onnx_op(len(names)):
        names.append(name.decode())
    return names


def write_model(path, text, opset=21, **constants):
    """From ONNX's text form of a graph."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]> model {text}'
    )
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, path)
    return path
