// Reductions over lane groups: runs of neighbouring work-items. All work-items of the work-group
// take part, and each gets its lane group's result. Only a kernel may declare local memory, so it
// points a.slots to REDUCTION_SLOTS values.
#include "sub_groups.cl"

#define REDUCTION_SLOTS (WORK_GROUP_SIZE / SUB_GROUP_SIZE)

#if SUB_GROUP_SIZE > 1

// Sub-groups reduce by shuffles, and then meet.
#define TN_MERGE_LANES(Type, value, merge, lanes)                                                 \
  TN_UNROLL for (int gap = 1; gap < lanes && gap < SUB_GROUP_SIZE; gap *= 2) {                    \
    const Type other = SWAP(Type)(value, gap);                                                    \
    value = merge(value, other);                                                                  \
  }                                                                                               \
  if (lanes > SUB_GROUP_SIZE) {                                                                   \
    local Type* const own = (local Type*)a.slots + local_id() / lanes * (lanes / SUB_GROUP_SIZE); \
    meet();                                                                                       \
    if (local_id() % SUB_GROUP_SIZE == 0) {                                                       \
      ((local Type*)a.slots)[local_id() / SUB_GROUP_SIZE] = value;                                \
    }                                                                                             \
    meet();                                                                                       \
    value = own[0];                                                                               \
    for (int i = 1; i < lanes / SUB_GROUP_SIZE; ++i) {                                            \
      value = merge(value, own[i]);                                                               \
    }                                                                                             \
  }

#else

// The first few work-items of a lane group gather the others' values, and all read theirs.
#define TN_MERGE_LANES(Type, value, merge, lanes)                                     \
  {                                                                                   \
    const int leaders = lanes > 32 ? 16 : lanes;                                      \
    const int member = local_id() % lanes;                                            \
    local Type* const own = (local Type*)a.slots + (local_id() - member);             \
    meet();                                                                           \
    own[member] = value;                                                              \
    meet();                                                                           \
    if (lanes > 32) {                                                                 \
      if (member < leaders) {                                                         \
        for (int i = member + leaders; i < lanes; i += leaders) {                     \
          value = merge(value, own[i]);                                               \
        }                                                                             \
        own[member] = value;                                                          \
      }                                                                               \
      meet();                                                                         \
    }                                                                                 \
    value = own[0];                                                                   \
    UNROLL_ON_GPU for (int i = 1; i < leaders; ++i) { value = merge(value, own[i]); } \
  }

#endif
