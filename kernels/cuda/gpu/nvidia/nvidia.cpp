#include "nvidia.h"

namespace primref::cuda {
namespace {

class NvidiaLibraries final : public Libraries {
  std::shared_ptr<const LibraryCall> make(const ProductProblem& /*problem*/) override { return nullptr; }
  std::shared_ptr<const LibraryCall> make(const ConvolutionProblem& /*problem*/) override { return nullptr; }
  std::shared_ptr<const LibraryCall> make(const AttentionProblem& /*problem*/) override { return nullptr; }
  std::shared_ptr<const LibraryCall> make(const TransformProblem& /*problem*/) override { return nullptr; }
};

}  // namespace

std::unique_ptr<Libraries> nvidia_libraries(Machine& /*gpu*/) { return std::make_unique<NvidiaLibraries>(); }

}  // namespace primref::cuda
