// The cases of one run of `conform`, in order: the recorded ones, then the generated calls, then the programs.
#pragma once

#include <primref/conform/generate.h>

#include <deque>

#include "commands.h"
#include "progress.h"

namespace primref::cli {

class CaseSource {
 public:
  /// `is_chosen` selects cases by their place in that order.
  CaseSource(const Options& options, std::vector<Case> recorded, std::function<bool(size_t)> is_chosen,
             const GeneratorOptions& drawn);

  size_t count() const { return recorded_.size() + options_.generate + options_.programs; }
  std::optional<Case> next(Progress& progress);

  /// The JSON of each generated case, if they are to be saved.
  std::vector<std::string> saved;

 private:
  Case make(size_t number);
  void make_batch();

  const Options& options_;
  std::function<bool(size_t)> is_chosen_;
  std::vector<Case> recorded_;
  std::optional<Generator> calls_;
  std::optional<ProgramGenerator> programs_;
  std::deque<Case> ready_;
  size_t next_ = 0;
  size_t made_ = 0;
};

}  // namespace primref::cli
