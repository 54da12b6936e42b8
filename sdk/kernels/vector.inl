// Neighbouring elements that move as one piece, in the dialects of C++.

template <class Element, int kLength, int kAlignment>
struct alignas(kAlignment) tn_vector {
  Element lanes[kLength];
};
