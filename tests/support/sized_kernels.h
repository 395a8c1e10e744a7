/* The kernels of sized_model.hpp, in C that also serves as OpenCL C and CUDA C. Each has the operands n (the sizes:
 * batch, sequence, past and total), a, b and out, and does row i of the batch. FAIL reports a bad index. */
#pragma once

#define SIZED_KERNELS(KERNEL)                                                                                         \
  KERNEL(append, for (int j = 0; j < n[1]; ++j) out[(n[2] + j) * 4 + i] = a[i * 5 + j])                               \
  KERNEL(mask_columns, for (int j = 0; j < n[3]; ++j) out[i * 13 + j] = a[j * 4 + i] * b[i * 12 + j])                 \
  KERNEL(concatenate, for (int j = 0; j < n[3]; ++j) out[i * 12 + j] = j < n[2] ? a[i * 7 + j] : b[i * 5 + j - n[2]]) \
  KERNEL(mask_rows, for (int j = 0; j < n[3]; ++j) out[i * 13 + j] = a[i * 12 + j] * b[i * 12 + j])                   \
  KERNEL(accumulate, out[i] = a[i]; for (int j = 0; j < n[1]; ++j) out[i] += b[i * 5 + j])                            \
  KERNEL(report_step, out[2 * i] = a[i]; out[2 * i + 1] = 1;                                                          \
         for (int j = 0; j < n[1]; ++j) if (b[i * 5 + j] < 0) FAIL)                                                   \
  KERNEL(report_prompt, out[2 * i] = a[i]; out[2 * i + 1] = 2)
