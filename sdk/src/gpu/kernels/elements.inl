// MAP, GATHER, SCATTER and DEQUANTIZE. Each unit computes one run of neighbouring elements.
TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit < a.count - cube * UNITS) {
    compute_run(TN_ARGUMENTS cube * UNITS + unit);
  }
}

#include "each_unit"
