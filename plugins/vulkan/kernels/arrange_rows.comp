// Arranges the blocks that halve_rows has written, in place. A subgroup takes SUBGROUP_BLOCKS of
// them.
#include "left_blocks.glsl"

layout(buffer_reference, std430, buffer_reference_align = 16) buffer Octets { uvec4 at[]; };

void main() {
  if (!can_arrange()) {
    return;
  }
  int64_t first = (int64_t(workgroup_id()) * (WORKGROUP_SIZE / SUBGROUP_SIZE) + gl_SubgroupID) *
                  SUBGROUP_BLOCKS;
  Octets blocks = Octets(a.halves + first * (16 * kBlockOctets));
  uvec4 own[SUBGROUP_BLOCKS];
  [[unroll]] for (int block = 0; block < SUBGROUP_BLOCKS; ++block) {
    LeftMatrix left;
    coopMatLoad(left, blocks.at, block * kBlockOctets, K / 8, BY_ROWS);
    [[unroll]] for (int i = 0; i < 4; ++i) {
      own[block][i] = packFloat2x16(f16vec2(left[2 * i], left[2 * i + 1]));
    }
  }
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsBuffer,
                 gl_SemanticsAcquireRelease);
  [[unroll]] for (int block = 0; block < SUBGROUP_BLOCKS; ++block) {
    blocks.at[block * kBlockOctets + int(gl_SubgroupInvocationID)] = own[block];
  }
}
