// Any other weights, behind the names of formats.glsl. The SDK's generated code reads them a quad
// at a time, through their strides and their scheme's decoder.

#if INTEGERS
#define Quad ivec4
#else
#define Quad vec4
#endif

struct WeightRow {
  int reader;
  int projection;
  int side;
  tn_index batch;
  tn_index job;
  float factor;
};

WeightRow weight_row(int projection, int side, tn_index batch, tn_index job) {
  return WeightRow(0, projection, side, batch, job, 1.0);
}

#define PieceWords Quad

int piece_values(int reader) { return 4; }
int run_of(int reader, int piece, int part) { return piece; }

PieceWords fetch(int reader, WeightRow row, int piece) {
  tn_term values[4];
  load_weights(row.projection, row.side, row.batch, row.job, tn_index(piece) * 4, values);
  return Quad(values[0], values[1], values[2], values[3]);
}

Quad decode_quad(int reader, WeightRow row, PieceWords got, int piece, int part, const int quad,
                 float gain) {
  return got;
}

// Nothing is fetched ahead: one copy of the decoder is enough to compile.
#define Fetched int
Fetched fetch_run(WeightRow row, int run) { return 0; }

Quad run_quad(WeightRow row, Fetched got, int run, int quad, float gain) {
  Quad values = fetch(row.reader, row, run * 4 + quad);
  return gain == 1.0 ? values : values * tn_term(gain);
}

const int kSharers = 2;
#define Share int
Share fetch_share(WeightRow row, int step, int sharer) { return 0; }
int octet_of(int reader, int sharer, int number) { return 4 * sharer + number; }

Quad share_quad(WeightRow row, Share got, int step, int sharer, int quad, float gain) {
  return run_quad(row, got, 4 * step + 2 * sharer, quad, gain);
}

#define EACH_QUAD [[dont_unroll]]

bool fits_halves(int reader) { return false; }
bool never_underflows(int reader) { return false; }
