/* Hand-written kernels, right and faulty, in the calling convention of generated code. Each maps float operand 0 to
 * operand 1, an element for each item. */
#include <stdint.h>

#include "sized_kernels.h"

#define KERNEL(name, statement)                                                                              \
  __attribute__((visibility("default"))) int32_t name(void* const* operands, void* workspace, void* scratch, \
                                                      int64_t begin, int64_t end) {                          \
    const float* in = operands[0];                                                                           \
    volatile float* out = operands[1];                                                                       \
    (void)in, (void)out, (void)workspace, (void)scratch;                                                     \
    for (int64_t i = begin; i < end; ++i) {                                                                  \
      statement;                                                                                             \
    }                                                                                                        \
    return 0;                                                                                                \
  }

KERNEL(twice_0, out[i] = 2 * in[i])
KERNEL(thrice_0, out[i] = 3 * in[i])
KERNEL(twice_roughly_0, out[i] = 2.0002F * in[i])
KERNEL(two_phases_0, ((float*)workspace)[i] = in[i] + 1)
KERNEL(two_phases_1, out[i] = ((float*)workspace)[63 - i])
KERNEL(positive_only_0, if (in[i] < 0) return 1; out[i] = in[i])
KERNEL(skips_one_0, if (i != 5) out[i] = 2 * in[i])
KERNEL(overruns_0, out[i] = 2 * in[i]; if (i == 63) out[64] = 0)
KERNEL(overruns_scratch_0, out[i] = 2 * in[i]; *(float*)scratch = 0)
KERNEL(spoils_input_0, ((float*)operands[0])[i] = 9; out[i] = 0)
KERNEL(crashes_0, __builtin_trap())
KERNEL(hangs_0, for (;;) out[i] = 0)

/* These fail on an item past the batch, which the runtime must not start. */
#define FAIL return 1
#define SIZED_KERNEL(name, statements)                                                                           \
  __attribute__((visibility("default"))) int32_t name##_0(void* const* operands, void* workspace, void* scratch, \
                                                          int64_t begin, int64_t end) {                          \
    const int64_t* n = operands[0];                                                                              \
    const float *a = operands[1], *b = operands[2];                                                              \
    float* out = operands[3];                                                                                    \
    (void)b, (void)workspace, (void)scratch;                                                                     \
    if (end > n[0]) FAIL;                                                                                        \
    for (int64_t i = begin; i < end; ++i) {                                                                      \
      statements;                                                                                                \
    }                                                                                                            \
    return 0;                                                                                                    \
  }

SIZED_KERNELS(SIZED_KERNEL)
