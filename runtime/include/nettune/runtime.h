/* The nettune runtime: loads a compiled model (.ntm) and runs it.
 *
 * A model is immutable, and any number of threads may share it. A context holds the memory and threads of one run at
 * a time, and any state that runs pass on, so each caller makes its own. A model file holds native code: trust it as
 * you would a shared library. */
#ifndef NETTUNE_RUNTIME_H
#define NETTUNE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* The release that this header is from. nettune_version gives the library's. */
#define NETTUNE_VERSION_MAJOR 0
#define NETTUNE_VERSION_MINOR 2
#define NETTUNE_VERSION_PATCH 0

#define NETTUNE_EXPORT __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nettune_model nettune_model;
typedef struct nettune_context nettune_context;

/* Later releases may add values to these enumerations, and never renumber them. */
typedef enum nettune_status {
  NETTUNE_OK = 0,
  NETTUNE_INVALID_ARGUMENT = 1,   /* A null handle, or a tensor of the wrong type, shape or place. */
  NETTUNE_INVALID_MODEL = 2,      /* The file is missing, damaged, too new or not a model. */
  NETTUNE_UNSUPPORTED_DEVICE = 3, /* This machine lacks something that the model's code needs. */
  NETTUNE_INDEX_OUT_OF_RANGE = 4, /* An input's values, used as indices, point outside a tensor. */
  NETTUNE_SYSTEM_ERROR = 5,       /* The system refused memory, threads or another resource. */
  NETTUNE_DEVICE_ERROR = 6 /* A GPU or its driver failed. After a CUDA fault only a new process can use the GPU. */
} nettune_status;

/* The numbers are those of ONNX. A bool takes one byte, 0 or 1. */
typedef enum nettune_type {
  NETTUNE_FLOAT32 = 1,
  NETTUNE_UINT8 = 2,
  NETTUNE_INT8 = 3,
  NETTUNE_UINT16 = 4,
  NETTUNE_INT16 = 5,
  NETTUNE_INT32 = 6,
  NETTUNE_INT64 = 7,
  NETTUNE_BOOL = 9,
  NETTUNE_FLOAT16 = 10,
  NETTUNE_FLOAT64 = 11,
  NETTUNE_UINT32 = 12,
  NETTUNE_UINT64 = 13,
  NETTUNE_BFLOAT16 = 16
} nettune_type;

/* Where a tensor's data is. CPU and OpenCL models take host memory only. For a CUDA model, device memory is that of the
 * primary context of the model's GPU, as cudaMalloc and PyTorch give it. */
typedef enum nettune_memory { NETTUNE_HOST = 0, NETTUNE_DEVICE = 1 } nettune_memory;

/* A dense row-major tensor. It owns nothing. */
typedef struct nettune_tensor {
  void* data;           /* Aligned to the element size; 64 bytes is faster. May be null if there are no elements. */
  const int64_t* shape; /* `rank` extents. */
  int32_t rank;
  int32_t type;   /* A nettune_type. */
  int32_t memory; /* A nettune_memory. */
} nettune_tensor;

/* A size that each run takes from its inputs or its state. Its pointers are valid until the model handle is freed. */
typedef struct nettune_dimension {
  const char* name;
  int64_t least, most;   /* Both are taken. */
  const int64_t* listed; /* If `listed_count` is not 0, only these sizes are taken. */
  size_t listed_count;
} nettune_dimension;

/* The release, such as "0.1.0". */
NETTUNE_EXPORT const char* nettune_version(void);

/* Why the calling thread's latest failing call failed. Never null; valid until that thread's next failing call. */
NETTUNE_EXPORT const char* nettune_last_error(void);

/* Reads and checks a model file. The model keeps its own copy, so the file may then be changed or deleted. A file that
 * changes during the call gives either a whole model or NETTUNE_INVALID_MODEL. On failure *model is null. */
NETTUNE_EXPORT nettune_status nettune_model_load(const char* path, nettune_model** model);

/* The same, on a chosen GPU: a CUDA device's ordinal, or the N that `nettune doctor --target opencl` lists. With -1, as
 * in nettune_model_load, it is the device that the target names, or else the first that suits it. The weights are
 * copied to the GPU once, and all the model's contexts share them. For a CPU model, `device` is 0 or -1. */
NETTUNE_EXPORT nettune_status nettune_model_load_on(const char* path, int32_t device, nettune_model** model);

/* Releases the handle. Contexts made from it stay usable. Null is allowed. */
NETTUNE_EXPORT void nettune_model_free(nettune_model* model);

/* What it was compiled for, such as "cpu:znver3", "cuda:sm_90" or "opencl". Valid until the model handle is freed. */
NETTUNE_EXPORT const char* nettune_model_target(const nettune_model* model);

NETTUNE_EXPORT size_t nettune_model_input_count(const nettune_model* model);
NETTUNE_EXPORT size_t nettune_model_output_count(const nettune_model* model);

/* Describe one input or output: its name, and a tensor that lacks only its data. The name and the shape are valid
 * until the model handle is freed. `name` and `tensor` may each be null. An axis that varies has the largest extent
 * that it can take, so a buffer of this shape suffices for every run. */
NETTUNE_EXPORT nettune_status nettune_model_input(const nettune_model* model, size_t index, const char** name,
                                                  nettune_tensor* tensor);
NETTUNE_EXPORT nettune_status nettune_model_output(const nettune_model* model, size_t index, const char** name,
                                                   nettune_tensor* tensor);

/* What an axis of one input or output varies with, such as "batch" or "past + sequence". It is "" for a fixed axis, and
 * null if there is no such axis. Valid until the model handle is freed. */
NETTUNE_EXPORT const char* nettune_model_input_axis(const nettune_model* model, size_t index, int32_t axis);
NETTUNE_EXPORT const char* nettune_model_output_axis(const nettune_model* model, size_t index, int32_t axis);

/* A model whose shapes are all fixed has no dimensions. */
NETTUNE_EXPORT size_t nettune_model_dimension_count(const nettune_model* model);
NETTUNE_EXPORT nettune_status nettune_model_dimension(const nettune_model* model, size_t index,
                                                      nettune_dimension* dimension);

/* How many tensors a context keeps from one run for the next. They are not among the inputs and outputs. */
NETTUNE_EXPORT size_t nettune_model_state_count(const nettune_model* model);

/* The bytes of a tensor's data; 0 if its type or shape is invalid. */
NETTUNE_EXPORT size_t nettune_tensor_bytes(const nettune_tensor* tensor);

/* Allocates all that runs need. `threads` counts the calling thread; 0 means the physical cores that the process may
 * use; a GPU model starts none. An idle context uses no CPU. On failure *context is null.
 * In a forked child, a CPU context that the parent made runs on the calling thread alone, and may be freed. It
 * has its own copy of the state. No call on it may have been in progress at the fork. */
NETTUNE_EXPORT nettune_status nettune_context_create(const nettune_model* model, int32_t threads,
                                                     nettune_context** context);

/* Binds the context's threads to logical CPUs, so that each keeps its caches and its NUMA node. Thread i gets cpus[i],
 * starting again at the first if they are too few. Thread 0 is the calling thread, which is left as it is, with cpus[0]
 * free for it. With a count of 0, the list is one CPU of each physical core that the context's maker could use. Give
 * contexts that run at the same time different CPUs. No other call on the context may be in progress. */
NETTUNE_EXPORT nettune_status nettune_context_pin(nettune_context* context, const int32_t* cpus, size_t count);

/* No call on it may be in progress; enqueued runs are waited for. Null is allowed. */
NETTUNE_EXPORT void nettune_context_free(nettune_context* context);

/* Gives the shape that one output has in a run on `inputs`, with the context's state as it is now. Only the inputs'
 * shapes are read, and they are checked as a run checks them. `shape` has room for the output's rank. An extent that
 * depends on the inputs' values is given as the largest that it can be, and the run wants a tensor of that shape. */
NETTUNE_EXPORT nettune_status nettune_context_output_shape(nettune_context* context, const nettune_tensor* inputs,
                                                           size_t input_count, size_t index, int64_t* shape);

/* Gives the shape that one output had in the latest run that succeeded. If that is smaller than the tensor which the
 * run was given, the elements lie densely at the start of its data. */
NETTUNE_EXPORT nettune_status nettune_context_result_shape(nettune_context* context, size_t index, int64_t* shape);

/* Forgets the state, so that the next run starts as the first did. For a model with no state it does nothing. */
NETTUNE_EXPORT nettune_status nettune_context_reset(nettune_context* context);

/* Runs the model, and returns when the outputs are written. Tensors come in the model's order, belong to the caller,
 * and have the shapes of this run; inputs are never written, and an output may overlap no other tensor. Any thread may
 * call it, but only one at a time for each context. After a failure the outputs are undefined, the state is as it was,
 * and the context stays usable. A CPU model uses a tensor in place, unless it repeats rows that are shorter than the
 * model has room for. A GPU model copies host tensors to and from its context. A CUDA model uses a device tensor in
 * place on the same condition, if it is aligned to 16 bytes, no routine reads it and its size does not depend on data;
 * it copies any other. With CUDA the run first waits for work on the default stream. */
NETTUNE_EXPORT nettune_status nettune_context_run(nettune_context* context, const nettune_tensor* inputs,
                                                  size_t input_count, const nettune_tensor* outputs,
                                                  size_t output_count);

/* For a CUDA model: puts a run on `stream`, a cudaStream_t or CUstream of the model's GPU, where null is the default
 * stream. The tensors' data is read and written in the stream's order, and must last until then; their descriptions may
 * go at once. With device tensors the call does not wait. A context's runs never overlap, whatever their streams. The
 * calling thread's current CUDA context is left as it was. After some thousands of changes of size with no
 * nettune_context_wait between them, one call waits for the earlier runs.
 *
 * If the stream is capturing, the run becomes part of that graph, with this call's addresses and sizes. A replay uses
 * the context's memory without its knowledge. So the context must outlive the graph, and you must keep a replay from
 * overlapping the context's other runs and replays, which one stream for all of them does. Host tensors, a model with
 * state, and one with routines or with sizes or branches that depend on data cannot be captured. These give
 * NETTUNE_INVALID_ARGUMENT, and leave the capture as it was. */
NETTUNE_EXPORT nettune_status nettune_context_enqueue(nettune_context* context, const nettune_tensor* inputs,
                                                      size_t input_count, const nettune_tensor* outputs,
                                                      size_t output_count, void* stream);

/* Waits for the enqueued runs, and reports an index out of range or a device's failure in any of them. Waiting on the
 * stream also gives the outputs, but leaves such an index to be reported by the next wait or run. An enqueued run
 * updates the state before its failure is known, so after that report a model with state runs again only once it is
 * reset. It does not wait for the replays of a graph, but reports such an index in those that have ended. */
NETTUNE_EXPORT nettune_status nettune_context_wait(nettune_context* context);

#ifdef __cplusplus
}
#endif

#endif
