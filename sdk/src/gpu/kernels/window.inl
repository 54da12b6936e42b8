// Where the windows of a CONVOLUTION or a POOL lie. Of the axes z, y and x, it has the last AXES.

// A place in the input, or the distance between two.
TN_STRUCT(Point) {
  tn_index batch;
  int z;
  int y;
  int x;
};

// The first tap of a row's window.
TN_INLINE Point corner_of(TN_PARAMETERS tn_index row) {
  Point at = {0, 0, 0, 0};
  at.x = TN_CAST(int, tn_modulo(row, a.results_x)) * STRIDE_X - a.padding_x;
  at.batch = tn_quotient(row, a.results_x);
#if AXES > 1
  at.y = TN_CAST(int, tn_modulo(at.batch, a.results_y)) * STRIDE_Y - a.padding_y;
  at.batch = tn_quotient(at.batch, a.results_y);
#endif
#if AXES > 2
  at.z = TN_CAST(int, tn_modulo(at.batch, a.results_z)) * STRIDE_Z - a.padding_z;
  at.batch = tn_quotient(at.batch, a.results_z);
#endif
  return at;
}

// From a window's first tap to another.
TN_INLINE Point tap_of(int tap) {
  const tn_uint number = TN_CAST(tn_uint, tap);
  const Point distance = {0, TN_CAST(int, number / (TAPS_X * TAPS_Y) % TAPS_Z) * DILATION_Z,
                          TN_CAST(int, number / TAPS_X % TAPS_Y) * DILATION_Y,
                          TN_CAST(int, number % TAPS_X) * DILATION_X};
  return distance;
}

TN_INLINE Point moved(Point at, Point distance) {
  const Point other = {at.batch, at.z + distance.z, at.y + distance.y, at.x + distance.x};
  return other;
}

TN_INLINE bool is_inside(TN_PARAMETERS Point at) {
  bool inside = TN_CAST(tn_uint, at.x) < TN_CAST(tn_uint, a.size_x);
#if AXES > 1
  inside = inside && TN_CAST(tn_uint, at.y) < TN_CAST(tn_uint, a.size_y);
#endif
#if AXES > 2
  inside = inside && TN_CAST(tn_uint, at.z) < TN_CAST(tn_uint, a.size_z);
#endif
  return inside;
}
