// Encodes a tensor map, within the limits that cuda.h documents.
#include "machine/tensor_map.hpp"

#include <cstring>

#include "driver/gpu.hpp"

namespace tenon::emulator {
namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

void require_of_map(bool holds, const char* rule) {
  if (!holds) {
    fail(CUDA_ERROR_INVALID_VALUE, "a tensor map must have ", rule);
  }
}

uint32_t element_bytes_of(CUtensorMapDataType type) {
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
      return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
      return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
      return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
      return 8;
    default:
      fail(CUDA_ERROR_INVALID_VALUE, "the emulator does not know tensor map type ", type);
  }
}

}  // namespace

extern "C" CUresult cuTensorMapEncodeTiled(
    CUtensorMap* encoded, CUtensorMapDataType type, cuuint32_t rank, void* address,
    const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
    const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzling,
    CUtensorMapL2promotion /*promotion*/, CUtensorMapFloatOOBfill fill) {
  return enter_driver([&](Gpu& /*gpu*/) {
    require_of_map(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE &&
                       fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE &&
                       swizzling <= CU_TENSOR_MAP_SWIZZLE_128B,
                   "no interleaving, a fill of zeros and a plain swizzle, for the emulator");
    TensorMap map{.rank = rank,
                  .element_bytes = element_bytes_of(type),
                  .swizzle_bytes = kChunkBytes << swizzling,
                  .address = reinterpret_cast<uint64_t>(address)};
    require_of_map(rank >= 1 && rank <= TensorMap::kMostAxes, "1 to 5 axes");
    require_of_map(map.address % kChunkBytes == 0, "an address that is a multiple of 16");
    for (uint32_t axis = 0; axis < rank; ++axis) {
      map.sizes[axis] = sizes[axis];
      map.strides[axis] = axis > 0 ? strides[axis - 1] : 0;
      map.box[axis] = box[axis];
      require_of_map(sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32, "sizes of 1 to 2^32");
      require_of_map(map.strides[axis] % kChunkBytes == 0 && map.strides[axis] < uint64_t{1} << 40,
                     "strides that are multiples of 16, below 2^40");
      require_of_map(box[axis] >= 1 && box[axis] <= 256, "a box with sides of 1 to 256");
      require_of_map(steps[axis] == 1, "element strides of 1, for the emulator");
    }
    const uint32_t row_bytes = box[0] * map.element_bytes;
    require_of_map(row_bytes % kChunkBytes == 0, "box rows of a multiple of 16 bytes");
    require_of_map(swizzling == CU_TENSOR_MAP_SWIZZLE_NONE || row_bytes == map.swizzle_bytes,
                   "box rows as long as its swizzle, for the emulator");
    *encoded = {};
    std::memcpy(encoded, &map, sizeof(map));
  });
}

}  // namespace tenon::emulator
