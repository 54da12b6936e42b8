"""A tensor runtime whose backends are plugins."""

from ._native import Error
from ._native import version as __version__
from .answer import Answer, Piece, Token, ToolCall
from .context import Context, Device, devices
from .graph import Executable, Graph, Launch
from .language import LanguageModel
from .onnx import OnnxSession
from .ops import (
    attention,
    causal_convolution,
    concat,
    cos,
    erf,
    exp,
    gelu,
    indexed_matmul,
    layer_norm,
    linear,
    linear_attention,
    log,
    maximum,
    minimum,
    rms_norm,
    rope,
    rsqrt,
    sigmoid,
    silu,
    sin,
    softmax,
    sqrt,
    tanh,
    top_k,
    where,
)
from .quantization import Scheme, quantize
from .state import State
from .tensor import Tensor, array, from_dlpack
from .value import Symbol, Value

__all__ = [
    "Answer",
    "Context",
    "Device",
    "Error",
    "Executable",
    "Graph",
    "LanguageModel",
    "Launch",
    "OnnxSession",
    "Piece",
    "Scheme",
    "State",
    "Symbol",
    "Tensor",
    "Token",
    "ToolCall",
    "Value",
    "__version__",
    "array",
    "attention",
    "causal_convolution",
    "concat",
    "cos",
    "devices",
    "erf",
    "exp",
    "from_dlpack",
    "gelu",
    "indexed_matmul",
    "layer_norm",
    "linear",
    "linear_attention",
    "log",
    "maximum",
    "minimum",
    "quantize",
    "rms_norm",
    "rope",
    "rsqrt",
    "sigmoid",
    "silu",
    "sin",
    "softmax",
    "sqrt",
    "tanh",
    "top_k",
    "where",
]
