/* A backend behind the C interface: index_select and index_add_, for float32.
 *
 *   cc -shared -fPIC -I conform/include examples/backends/rows.c -o librows.so
 *   primref conform --backend ./librows.so --generate 10000
 */
#include <primref/backend_abi.h>
#include <string.h>

static int64_t count_of(const DLTensor* tensor, int from, int to) {
  int64_t count = 1;
  for (int dim = from; dim < to; ++dim) count *= tensor->shape[dim];
  return count;
}

static int64_t index_at(const DLTensor* index, int64_t i) {
  return index->dtype.bits == 32 ? ((int32_t*)primref_data(index))[i] : ((int64_t*)primref_data(index))[i];
}

static PrimrefStatus run(PrimrefCall* call) {
  const int adds = strcmp(call->op, "aten.index_add_.default") == 0;
  const DLTensor* self = &call->args[0].tensor;
  const DLTensor* index = &call->args[2].tensor;
  float* table = primref_data(self);
  float* rows = primref_data(adds ? &call->args[3].tensor : call->planned_result(call));

  const int dim = self->ndim == 0 ? 0 : (int)(call->args[1].integer + self->ndim) % self->ndim;
  const int64_t extent = self->ndim == 0 ? 1 : self->shape[dim];
  const int64_t width = count_of(self, dim + 1, self->ndim);
  const int64_t count = count_of(index, 0, index->ndim);
  for (int64_t slab = 0; slab < count_of(self, 0, dim); ++slab) {
    for (int64_t i = 0; i < count * width; ++i, ++rows) {
      float* element = &table[(slab * extent + index_at(index, i / width)) * width + i % width];
      if (adds) {
        *element += (float)call->args[4].real * *rows;
      } else {
        *rows = *element;
      }
    }
  }
  return PRIMREF_OK;
}

const PrimrefBackend* primref_backend(void) {
  static const PrimrefBackend backend = {
      .abi_version = PRIMREF_ABI_VERSION,
      .declaration =
          "{\"name\": \"rows\", \"ops\": [\"aten.index_select\", \"aten.index_add_\"], "
          "\"dtypes\": [\"float32\"], \"strided\": false, \"without_checks\": [\"refusals\"]}",
      .run = run,
  };
  return &backend;
}
