// Reductions over lane groups: runs of LANE_GROUP_SIZE neighbouring work-items. All work-items of
// the work-group take part, and each gets its lane group's result. LANE_GROUP_REDUCTION defines
// `Type name(local Type* slots, Type value)`, which needs REDUCTION_SLOTS slots.
#include "sub_groups.cl"

#define REDUCTION_SLOTS (WORK_GROUP_SIZE / SUB_GROUP_SIZE)

#if SUB_GROUP_SIZE > 1

// Sub-groups reduce by shuffles, and then meet.
#define LANE_GROUP_REDUCTION(name, Type, merge, swap)                                      \
  TN_INLINE Type name(local Type* slots, Type value) {                                     \
    TN_UNROLL for (int gap = 1; gap < LANE_GROUP_SIZE && gap < SUB_GROUP_SIZE; gap *= 2) { \
      value = merge(value, swap(value, gap));                                              \
    }                                                                                      \
    if (LANE_GROUP_SIZE > SUB_GROUP_SIZE) {                                                \
      const int first = local_id() / LANE_GROUP_SIZE * (LANE_GROUP_SIZE / SUB_GROUP_SIZE); \
      meet();                                                                              \
      if (local_id() % SUB_GROUP_SIZE == 0) {                                              \
        slots[local_id() / SUB_GROUP_SIZE] = value;                                        \
      }                                                                                    \
      meet();                                                                              \
      value = slots[first];                                                                \
      for (int i = 1; i < LANE_GROUP_SIZE / SUB_GROUP_SIZE; ++i) {                         \
        value = merge(value, slots[first + i]);                                            \
      }                                                                                    \
    }                                                                                      \
    return value;                                                                          \
  }

#else

// The first LEADERS work-items of a lane group gather the others' values, and all read theirs.
#define LEADERS (LANE_GROUP_SIZE > 32 ? 16 : LANE_GROUP_SIZE)
#define LANE_GROUP_REDUCTION(name, Type, merge, swap)                                 \
  TN_INLINE Type name(local Type* slots, Type value) {                                \
    const int lane = local_id() % LANE_GROUP_SIZE;                                    \
    local Type* const own = slots + (local_id() - lane);                              \
    meet();                                                                           \
    own[lane] = value;                                                                \
    meet();                                                                           \
    if (LANE_GROUP_SIZE > LEADERS) {                                                  \
      if (lane < LEADERS) {                                                           \
        for (int i = lane + LEADERS; i < LANE_GROUP_SIZE; i += LEADERS) {             \
          value = merge(value, own[i]);                                               \
        }                                                                             \
        own[lane] = value;                                                            \
      }                                                                               \
      meet();                                                                         \
    }                                                                                 \
    value = own[0];                                                                   \
    UNROLL_ON_GPU for (int i = 1; i < LEADERS; ++i) { value = merge(value, own[i]); } \
    return value;                                                                     \
  }

#endif

TN_INLINE float plus(float first, float second) { return first + second; }
