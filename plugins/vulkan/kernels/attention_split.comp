// ATTENTION of few queries, which goes as fast as the cache can be read.
//
// A tile is ROWS rows of one group. Up to a.splits workgroups share its keys, as many as the length
// in device memory is worth, and the lane groups of a workgroup take turns with those. A workgroup
// that is not alone leaves its part in scratch memory. With COUNTS the last one to finish merges
// the parts; otherwise this kernel runs again with MERGES.
#include "attention_lanes.glsl"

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

Parts part_of(int split, int row) {
  return Parts(a.parts + ((int64_t(tile) * a.splits + split) * ROWS + row) * (kPartFloats * 4));
}

void read_keys(int first, int end) {
  [[unroll]] for (int j = 0; j < KEYS; ++j) {
    // A key past the end is not seen, and the last one that is stands in for it.
    int key = min(first + j * kLaneGroups, end - 1);
    float run[RUN];
    [[unroll]] for (int quad = 0; quad < kKeyQuads; quad += kRunQuads) {
      load_key(rows.batch, rows.group, key, column_of(quad), run);
      [[unroll]] for (int i = 0; i < kRunQuads; ++i) { keys[j][quad + i] = quad_of(run, i); }
    }
    [[unroll]] for (int quad = 0; quad < kValueQuads; quad += kRunQuads) {
      load_value(rows.batch, rows.group, key, column_of(quad), run);
      [[unroll]] for (int i = 0; i < kRunQuads; ++i) { values[j][quad + i] = quad_of(run, i); }
    }
  }
}

void merge_lane_groups(int split, bool alone) {
  int lane_group = invocation_id() / LANES;
  [[dont_unroll]] for (int row = 0; row <= rows.last - rows.first; ++row) {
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
      MERGE_PARTIALS(all, kLaneGroups, lane_group_weights[each].x, lane_group_weights[each].y,
                     lane_group_sums[each][column / 4][column % 4]);
      if (alone) {
        store_whole(rows, row, column, all);
      } else {
        Parts part = part_of(split, row);
        part.at[column] = all.sum;
        if (column == 0) {
          part.at[VALUE_SIZE] = all.highest;
          part.at[VALUE_SIZE + 1] = all.total;
        }
      }
    }
    barrier();
  }
}

void merge_splits(int used) {
  int items = (rows.last - rows.first + 1) * VALUE_SIZE;
  for (int item = invocation_id(); item < items; item += WORKGROUP_SIZE) {
    int row = item / VALUE_SIZE;
    int column = item % VALUE_SIZE;
    Partial all = Partial(TN_MINUS_INFINITY, 0.0, 0.0);
    for (int split = 0; split < used; ++split) {
      Parts part = part_of(split, row);
      all = merged(all, part.at[VALUE_SIZE], part.at[VALUE_SIZE + 1], part.at[column]);
    }
    store_whole(rows, row, column, all);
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
  int split = int(tn_index(workgroup_id()) / a.tiles);
  tile = tn_index(workgroup_id()) % a.tiles;
  rows = rows_of_tile(tile, ROWS);
  if (is_empty(rows)) {
    return;
  }
  KeyShare share = share_of_keys(rows, split, a.splits, kStep, a.least_keys);
#if MERGES
  if (share.count > 1) {
    merge_splits(share.count);
  }
#else
  if (split >= share.count) {
    return;
  }
  start_rows(0, share.end);
  for (int start = share.first; start < share.end; start += kStep) {
    read_keys(start + invocation_id() / LANES, share.end);
    attend(start + invocation_id() / LANES, kLaneGroups);
  }
  merge_lane_groups(split, share.count == 1);
#if COUNTS
  if (share.count > 1 && arrives_last(share.count)) {
    merge_splits(share.count);
  }
#endif
#endif
}
