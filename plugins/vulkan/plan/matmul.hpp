// The plugin's ways to compute a matmul form.
#pragma once

#include "plan/weights.hpp"

namespace tenon::vulkan {

/// With `bytes`, the left side is rounded to int8, for integer dot products.
gpu::Strategy few_rows_strategy(const gpu::Plan& plan, const gpu::Product& product, bool bytes);
gpu::Strategy tiled_strategy(const gpu::Plan& plan, const gpu::Product& product);
gpu::Strategy matrices_strategy(const gpu::Plan& plan, const gpu::Product& product);

/// The workgroups of a kernel whose tiles have so many rows.
inline gpu::LaunchInteger workgroups_for(const gpu::Product& product, gpu::LaunchInteger tiles,
                                         int64_t tile_rows) {
  return gpu::times(gpu::times(std::move(tiles), product.batches),
                    gpu::divided_up(product.rows, tile_rows));
}

/// Whether tiles of this size still give each compute unit so many workgroups.
inline bool fills_device(const Target& target, const gpu::Product& product, int64_t tile_rows,
                         int64_t tile_jobs, double workgroups_each) {
  return static_cast<double>(divide_up(product.most_rows, tile_rows)) *
             static_cast<double>(divide_up(product.most_jobs, tile_jobs)) *
             static_cast<double>(product.most_batches) >=
         workgroups_each * target.device.compute_units;
}

}  // namespace tenon::vulkan
