// Reductions over teams: runs of TEAM neighbouring units. All units of the cube take part, and each
// gets its team's result. TEAM_REDUCTION defines `Type name(local Type* slots, Type value)`, which
// needs TEAM_SLOTS slots.
#include "plane.cl"

#define TEAM_SLOTS (UNITS / PLANE)

#if PLANE > 1

// Planes reduce by shuffles, and then meet.
#define TEAM_REDUCTION(name, Type, merge, swap)                        \
  TN_INLINE Type name(local Type* slots, Type value) {                 \
    TN_UNROLL for (int gap = 1; gap < TEAM && gap < PLANE; gap *= 2) { \
      value = merge(value, swap(value, gap));                          \
    }                                                                  \
    if (TEAM > PLANE) {                                                \
      const int first = unit_number() / TEAM * (TEAM / PLANE);         \
      meet();                                                          \
      if (unit_number() % PLANE == 0) {                                \
        slots[unit_number() / PLANE] = value;                          \
      }                                                                \
      meet();                                                          \
      value = slots[first];                                            \
      for (int i = 1; i < TEAM / PLANE; ++i) {                         \
        value = merge(value, slots[first + i]);                        \
      }                                                                \
    }                                                                  \
    return value;                                                      \
  }

#else

// The first LEADERS units of a team gather the others' values, and all read theirs.
#define LEADERS (TEAM > 32 ? 16 : TEAM)
#define TEAM_REDUCTION(name, Type, merge, swap)                                       \
  TN_INLINE Type name(local Type* slots, Type value) {                                \
    const int lane = unit_number() % TEAM;                                            \
    local Type* const own = slots + (unit_number() - lane);                           \
    meet();                                                                           \
    own[lane] = value;                                                                \
    meet();                                                                           \
    if (TEAM > LEADERS) {                                                             \
      if (lane < LEADERS) {                                                           \
        for (int i = lane + LEADERS; i < TEAM; i += LEADERS) {                        \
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
