// Fills the bytes from `start` to `end`. Each work-item takes aligned pieces of 16, in turn.
__kernel void tenon_fill(__global uchar* memory, ulong start, ulong end, uchar value) {
  const ulong stride = 16 * (ulong)get_global_size(0);
  for (ulong piece = start / 16 * 16 + 16 * (ulong)get_global_id(0); piece < end; piece += stride) {
    if (piece >= start && piece + 16 <= end) {
      vstore16((uchar16)(value), 0, memory + piece);
    } else {
      for (ulong at = max(piece, start); at < min(piece + 16, end); ++at) {
        memory[at] = value;
      }
    }
  }
}
