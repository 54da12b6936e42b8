// One row, shared among kLanes threads in runs of WIDTH. A row that fits is read once, and held in
// kHeld runs a thread; a longer one is read again for each pass.
//
// Generated: read_run, which also stores the other results of a MAP before it when told to, and
// apply_affine.

class Row {
 public:
  const long long index;
  const int lane = threadIdx.x % kLanes;

  __device__ explicit Row(const Arguments& a)
      : index((long long)blockIdx.x * (kThreads / kLanes) + threadIdx.x / kLanes), a_(a) {}

  __device__ __forceinline__ void read() {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (holds(i)) {
        read_run(a_, index, held_column(i), true, held_[i]);
      }
    }
  }

  /// Calls visit(column, values) for each of this thread's runs. Nothing is stored before the last
  /// pass, as a result may take the place of an input.
  template <bool kLast = false, class Visit>
  __device__ __forceinline__ void pass(Visit visit) const {
    float values[WIDTH];
    if constexpr (kHeld > 0) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (holds(i)) {
          memcpy(values, held_[i], sizeof(values));
          visit(held_column(i), values);
        }
      }
    } else {
#pragma unroll 1
      for (long long column = lane * WIDTH; column < a_.length; column += kLanes * WIDTH) {
        read_run(a_, index, column, kLast, values);
        visit(column, values);
      }
    }
  }

  template <class Term>
  __device__ __forceinline__ float sum(Term term) const {
    float total = 0;
    pass([&](long long, float (&values)[WIDTH]) {
#pragma unroll
      for (const float value : values) {
        total += term(value);
      }
    });
    return sum_over<kLanes>(total);
  }

 private:
  __device__ int held_column(int i) const { return (i * kLanes + lane) * WIDTH; }
  /// With no branch between them, all of a thread's loads are under way at once.
  __device__ bool holds(int i) const { return kFillsThreads || held_column(i) < a_.length; }

  const Arguments& a_;
  float held_[kHeld > 0 ? kHeld : 1][WIDTH];
};

/// What ROW_OP needs to know of a whole row, to give each of its results.
struct RowStatistics {
  float offset = 0;
  float factor = 1;

  __device__ __forceinline__ RowStatistics(const Arguments& a, const Row& row) {
    if constexpr (ROW_OP == OP_SOFTMAX) {
      float highest = -infinity();
      row.pass([&](long long, float (&values)[WIDTH]) {
#pragma unroll
        for (const float value : values) {
          highest = fmaxf(highest, value);
        }
      });
      highest = maximum_over<kLanes>(highest);
      offset = highest == -infinity() ? 0 : highest;
      const float total = row.sum([&](float value) { return __expf(value - offset); });
      factor = total == 0 ? 0 : 1 / total;
    } else if constexpr (ROW_OP != 0) {
      if constexpr (ROW_OP == OP_LAYER_NORM) {
        offset = row.sum([](float value) { return value; }) / a.length;
      }
      const float squares = row.sum([&](float x) { return (x - offset) * (x - offset); });
      factor = rsqrtf(squares / a.length + a.epsilon);
    }
  }

  __device__ __forceinline__ void apply(const Arguments& a, long long column,
                                        float (&values)[WIDTH]) const {
#pragma unroll
    for (float& value : values) {
      value = (ROW_OP == OP_SOFTMAX ? __expf(value - offset) : value - offset) * factor;
    }
    apply_affine(a, column, values);
  }
};
