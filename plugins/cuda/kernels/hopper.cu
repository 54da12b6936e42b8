// Hopper's asynchronous hardware: barriers in shared memory, the tensor memory accelerator (TMA)
// and `wgmma`.

/// What the driver encodes to describe a tensor to TMA.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

/// Completes a phase when its arrivals, and the bytes that they announce, have all come.
class Barrier {
 public:
  __device__ unsigned address() const { return shared_address(&state_); }

  __device__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// Arrives at the same barrier of a CTA of this cluster.
  __device__ void arrive_in(int cta) {
    asm volatile(
        "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
        " mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address()),
        "r"(cta)
        : "memory");
  }

  __device__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Waits for the end of a phase of that parity. A new barrier counts as having ended an odd one.
  __device__ void await(unsigned parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
        " @!done bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

 private:
  unsigned long long state_;
};

/// The barriers of a ring of buffers between a producer and its consumers.
template <int kCount>
struct Ring {
  Barrier filled[kCount];
  Barrier emptied[kCount];

  __device__ void initialize(int consumers) {
    for (int stage = 0; stage < kCount; ++stage) {
      filled[stage].initialize(1);
      emptied[stage].initialize(consumers);
    }
  }
};

/// Where a producer or a consumer stands in a ring.
template <int kCount>
struct Turn {
  int stage = 0;
  unsigned parity = 0;

  __device__ void advance() {
    parity ^= stage + 1 == kCount;
    stage = stage + 1 == kCount ? 0 : stage + 1;
  }
};

/// Makes new barriers visible to TMA and to the cluster.
TN_INLINE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

TN_INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Stores 16 bytes at the same place in the shared memory of a CTA of this cluster.
template <class Value>
TN_INLINE void store_in_cta(int cta, Value* place, const Value& value) {
  uint4 words;
  memcpy(&words, &value, sizeof(words));
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      " st.shared::cluster.v4.b32 [remote], {%2, %3, %4, %5}; }" ::"r"(shared_address(place)),
      "r"(cta), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
      : "memory");
}

/// Copies a box to the same place in each of a cluster's kCtas CTAs.
template <int kCtas>
TN_INLINE void copy_box(void* target, const TensorMap& map, int column, int row, Barrier& barrier) {
  if constexpr (kCtas == 1) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(target)),
        "l"(&map), "r"(column), "r"(row), "r"(barrier.address())
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(target)),
        "l"(&map), "r"(column), "r"(row), "r"(barrier.address()),
        "h"((unsigned short)((1 << kCtas) - 1))
        : "memory");
  }
}

TN_INLINE void copy_box_4d(void* target, const TensorMap& map, int4 at, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(target)),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(barrier.address())
      : "memory");
}

/// Orders this thread's writes to shared memory before the reads of TMA and of `wgmma`.
TN_INLINE void publish_to_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// What lies outside the tensor is dropped.
TN_INLINE void store_box(const void* source, const TensorMap& map, int column, int row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      " cp.async.bulk.commit_group;" ::"l"(&map),
      "r"(column), "r"(row), "r"(shared_address(source))
      : "memory");
}

/// Until all but this thread's last kPending stores have read their boxes.
template <int kPending>
TN_INLINE void await_stores_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

TN_INLINE void await_stores() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

/// Describes to `wgmma` a tile of 128-byte rows that are swizzled in groups of 8. Adding 2 moves it
/// 32 bytes along the rows.
TN_INLINE unsigned long long describe_tile(const void* tile) {
  constexpr unsigned long long kSwizzled = 1ull << 62;
  constexpr unsigned long long kGroupPitch = (1024ull >> 4) << 32;
  return kSwizzled | kGroupPitch | (shared_address(tile) & 0x3ffff) >> 4;
}

TN_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TN_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
TN_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving a use of `wgmma`'s registers across this point.
template <class Number, int kCount>
TN_INLINE void pin(Number (&registers)[kCount]) {
#pragma unroll
  for (Number& number : registers) {
    if constexpr (kSame<Number, float>) {
      asm volatile("" : "+f"(number)::"memory");
    } else {
      asm volatile("" : "+r"(number)::"memory");
    }
  }
}

template <int kCount>
TN_INLINE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
TN_INLINE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}
