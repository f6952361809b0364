#include <primref/prims/control_flow.h>
#include <primref/prims/convolution.h>
#include <primref/prims/fourier.h>
#include <primref/prims/prims.h>
#include <primref/prims/random.h>
#include <primref/prims/reinterpret.h>

namespace primref {

void define_products(Registry& ops);
void define_scatter_reduce(Registry& ops);
void define_sort(Registry& ops);

void define_prims(Registry& ops) {
  define_indexing(ops);
  define_scatter_reduce(ops);
  define_views(ops);
  define_creation(ops);
  define_copies(ops);
  define_pointwise(ops);
  define_reductions(ops);
  define_sort(ops);
  define_products(ops);
  define_convolution(ops);
  define_reinterpretations(ops);
  define_fourier_transform(ops);
  define_random_draws(ops);
  define_asserts(ops);
  define_control_flow(ops);
}

}  // namespace primref
