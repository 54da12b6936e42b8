// An end of a tiled matmul that needs no shared memory and no barrier: each thread runs the
// epilogue on the sums that it holds. Lane 4g + t has column g of a strip of both sides, in rows 2t
// and 2t + 1 of each 8, so a warp's stores are whole sectors.

template <int kRows>
class FragmentRows {
 public:
  /// Before the products, so that these loads have arrived when they end.
  __device__ __forceinline__ FragmentRows(const Arguments& a, const RowRange& rows) : rows_(rows) {
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      const int place = rows.first + batch * kBatchRows + threadIdx.x % 32;
      own_[batch] = SumRow::at(a, min(place, rows.end - 1));
    }
  }

  /// `strip` is the place in the job of the warp's first column.
  template <class Projection>
  __device__ __forceinline__ void finish(const Arguments& a, int job, int strip,
                                         const Sum (&sums)[kRows / 2]) const {
#pragma unroll 1
    for (int batch = 0; batch * kBatchRows < rows_.end - rows_.first; ++batch) {
      Sum part[kBatchRows / 2];
      SumRow own;
#pragma unroll
      for (int known = 0; known < kBatches; ++known) {
        if (known == batch) {
          memcpy(part, sums + known * kBatchRows / 2, sizeof(part));
          own = own_[known];
        }
      }
      finish_batch<Projection>(a, job, strip, rows_.end - rows_.first - batch * kBatchRows, own,
                               part);
    }
  }

 private:
  static constexpr int kBatchRows = kRows % 32 == 0 ? 32 : 16;
  static constexpr int kBatches = kRows / kBatchRows;

  TN_INLINE int row_of(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  /// CUDA 13.0's optimizer can run for ever if `own` is passed by value.
  template <class Projection>
  __device__ __forceinline__ void finish_batch(const Arguments& a, int job, int strip, int count,
                                               const SumRow& own,
                                               const Sum (&part)[kBatchRows / 2]) const {
    Epilogue<Projection> epilogues[kBatchRows / 4];
#pragma unroll
    for (int i = 0; i < kBatchRows / 4; ++i) {
      const SumRow row{__shfl_sync(kAllLanes, own.number, row_of(i)),
                       __shfl_sync(kAllLanes, own.factor, row_of(i)), rows_.expert};
      epilogues[i].fetch(a, row, job, strip + threadIdx.x % 32 / 4);
    }
#pragma unroll
    for (int i = 0; i < kBatchRows / 4; ++i) {
      Sum sums[2][1] = {{part[i / 2 * 4 + i % 2]}, {part[i / 2 * 4 + 2 + i % 2]}};
      if (row_of(i) < count) {
        epilogues[i].finish(a, sums);
      }
    }
  }

  RowRange rows_;
  SumRow own_[kBatches];  // of the row that has this lane's number in each batch
};
