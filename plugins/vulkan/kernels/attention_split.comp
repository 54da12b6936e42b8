// ATTENTION of few queries, which goes as fast as the cache can be read.
//
// A tile is ROWS rows of one group. Up to a.splits workgroups share its keys, as many as the length
// in device memory is worth, and the lane groups of a workgroup take turns with those. A workgroup
// that is not alone leaves its part in scratch memory. With COUNTS the last one to finish merges
// the parts; otherwise this kernel runs again with MERGES.
#include "online_softmax.glsl"

const int kLaneGroups = WORKGROUP_SIZE / LANES;
const int kStep = kLaneGroups * KEYS;
const int kPartFloats = VALUE_SIZE + 2;  // of a row: its sums, its top and its total

#if COUNTS
#extension GL_KHR_memory_scope_semantics : require
#pragma use_vulkan_memory_model
#define SEEN_BY_WORKGROUPS devicecoherent
#else
#define SEEN_BY_WORKGROUPS
#endif
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Parts {
  SEEN_BY_WORKGROUPS float at[];
};

shared vec4 lane_group_sums[kLaneGroups][kValueQuads * LANES];
shared vec2 lane_group_weights[kLaneGroups];  // the top and the total

tn_index tile;
tn_index batch;
int group;
int first_row;

Parts part_of(int split, int row) {
  return Parts(a.parts + ((int64_t(tile) * a.splits + split) * ROWS + row) * (kPartFloats * 4));
}

void read_keys(int first, int end) {
  [[unroll]] for (int j = 0; j < KEYS; ++j) {
    // A key past the end is not seen, and the last one that is stands in for it.
    int key = min(first + j * kLaneGroups, end - 1);
    float run[RUN];
    [[unroll]] for (int quad = 0; quad < kKeyQuads; quad += kRunQuads) {
      load_key(batch, group, key, column_of(quad), run);
      [[unroll]] for (int i = 0; i < kRunQuads; ++i) { keys[j][quad + i] = quad_of(run, i); }
    }
    [[unroll]] for (int quad = 0; quad < kValueQuads; quad += kRunQuads) {
      load_value(batch, group, key, column_of(quad), run);
      [[unroll]] for (int i = 0; i < kRunQuads; ++i) { values[j][quad + i] = quad_of(run, i); }
    }
  }
}

void merge_lane_groups(int split, bool alone) {
  int lane_group = invocation_id() / LANES;
  [[dont_unroll]] for (int row = 0; row < min(ROWS, a.rows - first_row); ++row) {
    [[unroll]] for (int i = 0; i < ROWS; ++i) {
      if (i == row) {
        [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) {
          lane_group_sums[lane_group][column_of(quad) / 4] = sums[i][quad];
        }
        if (invocation_id() % LANES == 0) {
          lane_group_weights[lane_group] = vec2(tops[i], totals[i]);
        }
      }
    }
    barrier();
    for (int column = invocation_id(); column < VALUE_SIZE; column += WORKGROUP_SIZE) {
      float top = NEGATIVE_INFINITY;
      for (int each = 0; each < kLaneGroups; ++each) {
        top = max(top, lane_group_weights[each].x);
      }
      vec2 merged = vec2(0.0);
      for (int each = 0; each < kLaneGroups; ++each) {
        merged += exp(lane_group_weights[each].x - base_of(top)) *
                  vec2(lane_group_sums[each][column / 4][column % 4], lane_group_weights[each].y);
      }
      if (alone) {
        store_result(batch, group, first_row + row, column, normalized(merged.x, merged.y));
      } else {
        Parts part = part_of(split, row);
        part.at[column] = merged.x;
        if (column == 0) {
          part.at[VALUE_SIZE] = top;
          part.at[VALUE_SIZE + 1] = merged.y;
        }
      }
    }
    barrier();
  }
}

void merge_splits(int used) {
  int items = min(ROWS, a.rows - first_row) * VALUE_SIZE;
  for (int item = invocation_id(); item < items; item += WORKGROUP_SIZE) {
    int row = item / VALUE_SIZE;
    int column = item % VALUE_SIZE;
    float top = NEGATIVE_INFINITY;
    vec2 merged = vec2(0.0);
    for (int split = 0; split < used; ++split) {
      Parts part = part_of(split, row);
      float its_top = part.at[VALUE_SIZE];
      float base = base_of(max(top, its_top));
      merged = merged * exp(top - base) +
               vec2(part.at[column], part.at[VALUE_SIZE + 1]) * exp(its_top - base);
      top = max(top, its_top);
    }
    store_result(batch, group, first_row + row, column, normalized(merged.x, merged.y));
  }
}

#if COUNTS
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Counter {
  devicecoherent int arrived;
};
shared bool is_last;

void device_barrier() {
  controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice,
                 gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

// The last workgroup sees the parts of all the others, and leaves the counter at 0 for the next
// launch.
bool arrives_last(int used) {
  device_barrier();
  if (invocation_id() == 0) {
    Counter counter = Counter(a.counters + int64_t(tile) * 4);
    is_last = atomicAdd(counter.arrived, 1, gl_ScopeDevice, gl_StorageSemanticsBuffer,
                        gl_SemanticsAcquireRelease) == used - 1;
    if (is_last) {
      counter.arrived = 0;
    }
  }
  device_barrier();
  return is_last;
}
#endif

void main() {
  // The first splits of all tiles come first: at a short length the others have nothing to do.
  int row_tiles = (a.rows + ROWS - 1) / ROWS;
  int split = int(tn_index(workgroup_id()) / a.tiles);
  tile = tn_index(workgroup_id()) % a.tiles;
  first_row = int(tile % row_tiles) * ROWS;
  group = int(tile / row_tiles % a.groups);
  batch = tile / row_tiles / a.groups;

  int length = length_of(batch);
  int first = first_key(length, first_row);
  int span = max(end_key(length, min(first_row + ROWS, a.rows) - 1) - first, 0);
  int share = (max((span + a.splits - 1) / a.splits, a.least_keys) + kStep - 1) / kStep * kStep;
  int used = max((span + share - 1) / share, 1);
#if MERGES
  if (used > 1) {
    merge_splits(used);
  }
#else
  if (split >= used) {
    return;
  }
  start_rows(batch, group, first_row, length);
  int end = first + min((split + 1) * share, span);
  for (int start = first + split * share; start < end; start += kStep) {
    read_keys(start + invocation_id() / LANES, end);
    attend(batch, group, first_row, start + invocation_id() / LANES, kLaneGroups, end);
  }
  merge_lane_groups(split, used == 1);
#if COUNTS
  if (used > 1 && arrives_last(used)) {
    merge_splits(used);
  }
#endif
#endif
}
