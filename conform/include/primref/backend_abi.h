/* The C interface through which `primref conform --backend ./libmine.so` tests a backend.
 *
 *   static PrimrefStatus run(PrimrefCall* call) {
 *     const DLTensor* self = &call->args[0].tensor;
 *     const DLTensor* result = call->planned_result(call);
 *     if (result == NULL) return PRIMREF_REFUSED;
 *     my_relu(result, self);
 *     return PRIMREF_OK;
 *   }
 *
 *   const PrimrefBackend* primref_backend(void) {
 *     static const PrimrefBackend backend = {PRIMREF_ABI_VERSION, "{\"ops\": [\"aten.relu.default\"]}", run};
 *     return &backend;
 *   }
 *
 * The library defines `primref_backend`, and links nothing of primref. Tensors are DLPack's, in host memory, and always
 * have strides. Bool has DLPack's type code 6. All that a call points to is valid until `run` returns.
 *
 * A later version only adds members at the ends of PrimrefCall and PrimrefBackend, and kinds of values.
 */
#ifndef PRIMREF_BACKEND_ABI_H
#define PRIMREF_BACKEND_ABI_H

#include <dlpack/dlpack.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PRIMREF_ABI_VERSION 1

typedef enum {
  PRIMREF_NONE,
  PRIMREF_TENSOR,
  PRIMREF_BOOL,
  PRIMREF_INT,
  PRIMREF_FLOAT,
  PRIMREF_COMPLEX,
  PRIMREF_STRING, /* Also a memory format, a layout or a device, by its name. */
  PRIMREF_DTYPE,
  PRIMREF_LIST
} PrimrefKind;

typedef struct PrimrefValue {
  PrimrefKind kind;
  DLDataType dtype;
  DLTensor tensor;
  int64_t integer; /* A bool or an integer. */
  double real;     /* Any number. */
  double imaginary;
  const char* string;
  const struct PrimrefValue* items;
  size_t item_count;
} PrimrefValue;

typedef struct PrimrefCall {
  /* "aten.index_add_.default"; NULL for a graph. */
  const char* op;
  /* Every argument in the schema's order, with defaults filled in; or a graph's inputs. For "getitem" and "setitem" the
   * second is the key: a list in which a slice is a list of three, and an ellipsis is the string "...". */
  const PrimrefValue* args;
  size_t arg_count;
  /* What `compile` returned for this graph. */
  void* compiled;
  /* The backend may say here why it refuses. The text must outlive the call. */
  const char* message;

  /* Each of these adds the next result. An op that writes to an argument needs to add none. A number is returned as a
   * tensor without dims. A graph's results are its outputs, and then the values of its mutations. */

  /* New memory between guard bytes. `strides` may be NULL for a contiguous tensor. NULL if the layout is impossible. */
  const DLTensor* (*new_result)(struct PrimrefCall* call, DLDataType dtype, int ndim, const int64_t* shape,
                                const int64_t* strides);
  /* The same with the dtype, shape and strides that PyTorch gives the result, for a backend that leaves those to its
   * caller; or the argument that the op writes to. NULL, with nothing added, if the call is invalid or the shape
   * depends on data. */
  const DLTensor* (*planned_result)(struct PrimrefCall* call);
  /* An argument, a view of one, or a tensor in the backend's own memory, which is copied at once. */
  void (*add_result)(struct PrimrefCall* call, const DLTensor* result);
} PrimrefCall;

typedef enum { PRIMREF_OK, PRIMREF_REFUSED, PRIMREF_UNSUPPORTED } PrimrefStatus;

typedef struct {
  int32_t abi_version;
  /* JSON, such as {"name": "mine", "ops": ["aten.index_select.default"], "dtypes": ["float32"]}. */
  const char* declaration;
  PrimrefStatus (*run)(PrimrefCall* call);
  /* Optional: takes a lowered graph whole, as the text of a graph file. NULL if it cannot. */
  void* (*compile)(const char* graph);
  /* Optional. */
  void (*release)(void* compiled);
} PrimrefBackend;

__attribute__((visibility("default"))) const PrimrefBackend* primref_backend(void);

/* A tensor's first element. */
static inline void* primref_data(const DLTensor* tensor) { return (char*)tensor->data + tensor->byte_offset; }

#ifdef __cplusplus
}
#endif

#endif
