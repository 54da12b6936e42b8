// One round of SORT. The rows' places are in order within runs of a.run, and each unit finds where
// its own stands once two runs are merged: by a binary search in the other run.

// The place at a position of a row, after the rounds so far.
#define place_at(row, position) (a.run == 1 ? (position) : load_place(TN_ARGUMENTS row, position))

TN_INLINE tn_long key_at(TN_PARAMETERS tn_index row, int place) {
#if IS_REAL
  const tn_uint bits = tn_to_bits(load_x(TN_ARGUMENTS row, place));
  const int magnitude = TN_CAST(int, bits & 0x7fffffffu);
  return TN_CAST(tn_long, magnitude > 0x7f800000 ? 0x7fffffff
                          : (bits >> 31u) != 0u  ? -magnitude
                                                 : magnitude);
#else
  return TN_CAST(tn_long, load_x(TN_ARGUMENTS row, place));
#endif
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const tn_index row = tn_quotient(cube * UNITS + unit, a.length);
  const int position = TN_CAST(int, tn_modulo(cube * UNITS + unit, a.length));
  const int place = place_at(row, position);
  const tn_long key = key_at(TN_ARGUMENTS row, place);
  const bool is_second = (position & a.run) != 0;
  const int other = (position & -a.run) ^ a.run;
  int low = other;
  int high = other + tn_min(a.run, a.length - other);
  while (low < high) {
    const int middle = low + (high - low) / 2;
    const tn_long found = key_at(TN_ARGUMENTS row, place_at(row, middle));
    if (found < key || (is_second && found == key)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  store_place(TN_ARGUMENTS row, (position & ~a.run) + (low - other), place);
}

#include "each_unit"
