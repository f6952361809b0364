// Matrix products by cuBLASLt. Its matrices are column-major, so it sees each row-major one transposed, and computes
// `result.T = right.T @ left.T`.
#include <cublasLt.h>

#include <numeric>

#include "../../libraries/layouts.h"
#include "../loader.h"
#include "gpu_call.h"
#include "nvidia.h"

namespace primref::cuda {
namespace {

/// What cuBLAS's manual recommends for Hopper. A call gets only as much as its algorithm uses.
constexpr uint64_t kMostWorkspace = 32 << 20;

struct CublasLt {
  SharedLibrary library{fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), package_for_this_cuda("nvidia-cublas")};
  PRIMREF_LOADED(cublasLtCreate);
  PRIMREF_LOADED(cublasLtGetStatusString);
  PRIMREF_LOADED(cublasLtMatmul);
  PRIMREF_LOADED(cublasLtMatmulAlgoGetHeuristic);
  PRIMREF_LOADED(cublasLtMatmulDescCreate);
  PRIMREF_LOADED(cublasLtMatmulDescDestroy);
  PRIMREF_LOADED(cublasLtMatmulDescSetAttribute);
  PRIMREF_LOADED(cublasLtMatmulPreferenceCreate);
  PRIMREF_LOADED(cublasLtMatmulPreferenceDestroy);
  PRIMREF_LOADED(cublasLtMatmulPreferenceSetAttribute);
  PRIMREF_LOADED(cublasLtMatrixLayoutCreate);
  PRIMREF_LOADED(cublasLtMatrixLayoutDestroy);
  PRIMREF_LOADED(cublasLtMatrixLayoutSetAttribute);
};

const CublasLt& lt() { return loaded<CublasLt>(); }

void check(cublasStatus_t status, std::string_view doing = "describing a product") {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(ErrorKind::system, "cuBLASLt failed while {}: {}", doing, lt().cublasLtGetStatusString(status));
}

/// Threads may share a cuBLASLt handle.
struct LtHandle {
  LtHandle() { check(lt().cublasLtCreate(&handle), "starting"); }
  cublasLtHandle_t handle = nullptr;
};

template <class Opaque>
using Owned = std::unique_ptr<Opaque, cublasStatus_t (*)(Opaque*)>;
using Operation = Owned<cublasLtMatmulDescOpaque_t>;
using Layout = Owned<cublasLtMatrixLayoutOpaque_t>;
using Preference = Owned<cublasLtMatmulPreferenceOpaque_t>;

template <class Opaque, class Create, class... Settings>
Owned<Opaque> created(Create create, cublasStatus_t (*destroy)(Opaque*), Settings... settings) {
  Opaque* descriptor = nullptr;
  check(create(&descriptor, settings...));
  return {descriptor, destroy};
}

// Each attribute has a type of its own, which the caller names.
template <class T>
void set(const Operation& operation, cublasLtMatmulDescAttributes_t name, std::type_identity_t<T> value) {
  check(lt().cublasLtMatmulDescSetAttribute(operation.get(), name, &value, sizeof(T)));
}
template <class T>
void set(const Layout& layout, cublasLtMatrixLayoutAttribute_t name, std::type_identity_t<T> value) {
  check(lt().cublasLtMatrixLayoutSetAttribute(layout.get(), name, &value, sizeof(T)));
}
template <class T>
void set(const Preference& preference, cublasLtMatmulPreferenceAttributes_t name, std::type_identity_t<T> value) {
  check(lt().cublasLtMatmulPreferenceSetAttribute(preference.get(), name, &value, sizeof(T)));
}

Layout layout_of(const Tensor& matrices) {
  const MatrixLayout stored = *matrix_layout(matrices);
  uint64_t rows = matrices.size(matrices.rank() - 2).value();
  uint64_t columns = matrices.size(matrices.rank() - 1).value();
  if (stored.is_row_major) std::swap(rows, columns);
  Layout layout = created(lt().cublasLtMatrixLayoutCreate, lt().cublasLtMatrixLayoutDestroy,
                          data_type_of(matrices.dtype()), rows, columns, stored.pitch);
  if (matrices.rank() == 3 && !same(matrices.size(0), 1)) {
    set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(matrices.size(0).value()));
    set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stored.batch_stride);
  }
  return layout;
}

bool has_doubles(const ProductProblem& problem) { return real_dtype(problem.result.dtype()) == DType::float64; }

Operation operation_of(const ProductProblem& problem) {
  Operation operation = created(lt().cublasLtMatmulDescCreate, lt().cublasLtMatmulDescDestroy,
                                has_doubles(problem) ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                data_type_of(accumulator(problem.result.dtype())));
  const auto turn = [](const Tensor& x) { return matrix_layout(x)->is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T; };
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, turn(problem.right));
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, turn(problem.left));
  if (problem.bias) {
    set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic learns the bias's alignment from its address.
    set<uintptr_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, problem.alignment);
  }
  return operation;
}

Preference preference_of(const ProductProblem& problem) {
  Preference preference = created(lt().cublasLtMatmulPreferenceCreate, lt().cublasLtMatmulPreferenceDestroy);
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  const auto alignment = [&](const Tensor& matrices) {
    const MatrixLayout stored = *matrix_layout(matrices);
    return std::gcd(problem.alignment, std::gcd(stored.pitch, stored.batch_stride) * size_of(matrices.dtype()));
  };
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(problem.right));
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(problem.left));
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(problem.result));
  set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(problem.result));
  // The other ways to split a sum round its parts to the result's dtype. All of them add the parts in a fixed order.
  if (is_half(problem.result.dtype()))
    set<uint32_t>(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_IMPL_MASK,
                ~(CUBLASLT_NUMERICAL_IMPL_FLAGS_INPUT_TF32 | CUBLASLT_NUMERICAL_IMPL_FLAGS_ACCUMULATOR_16F |
                  CUBLASLT_NUMERICAL_IMPL_FLAGS_GAUSSIAN));
  return preference;
}

class Product final : public GpuCall {
 public:
  Product(Machine& gpu, const ProductProblem& problem)
      : GpuCall(gpu),
        handle_(handle_for<LtHandle>(gpu).handle),
        operation_(operation_of(problem)),
        result_(layout_of(problem.result)),
        left_(layout_of(problem.left)),
        right_(layout_of(problem.right)),
        has_doubles_(has_doubles(problem)),
        has_bias_(problem.bias) {}

  /// Returns false if no algorithm suits the problem.
  bool choose_algorithm(const Preference& preference) {
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        lt().cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), right_.get(), left_.get(), result_.get(),
                                            result_.get(), preference.get(), 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return false;
    check(status, "choosing an algorithm");
    algorithm_ = best.algo;
    workspace_bytes = static_cast<int64_t>(best.workspaceSize);
    return found > 0;
  }

 private:
  void queue(llvm::ArrayRef<void*> tensors, void* workspace, cudaStream_t stream) const override {
    const auto [result, left, right] = std::tie(tensors[0], tensors[1], tensors[2]);
    if (has_bias_) set<const void*>(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, tensors.back());
    // The same constants serve for real products, since cuBLASLt then reads only the real part.
    alignas(16) static constexpr std::array<float, 2> kFloatOne{1, 0};
    alignas(16) static constexpr std::array<double, 2> kDoubleOne{1, 0};
    alignas(16) static constexpr std::array<double, 2> kZero{};
    const void* one = has_doubles_ ? static_cast<const void*>(&kDoubleOne) : &kFloatOne;
    check(lt().cublasLtMatmul(handle_, operation_.get(), one, right, right_.get(), left, left_.get(), &kZero, result,
                              result_.get(), result, result_.get(), &algorithm_, workspace, workspace_bytes, stream),
          "multiplying");
  }

  cublasLtHandle_t handle_;
  Operation operation_;
  Layout result_;
  Layout left_;
  Layout right_;
  bool has_doubles_;
  bool has_bias_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace

std::shared_ptr<const LibraryCall> library_call(Machine& gpu, const ProductProblem& problem) {
  const auto product = std::make_shared<Product>(gpu, problem);
  return product->choose_algorithm(preference_of(problem)) ? product : nullptr;
}

}  // namespace primref::cuda
