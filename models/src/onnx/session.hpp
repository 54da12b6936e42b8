// An ONNX model on a device.
#pragma once

#include <deque>

#include "onnx/runner.hpp"

namespace tenon::models::onnx {

using Inputs = std::span<const TenonTensor* const>;

class Session {
 public:
  Session(Context context, std::shared_ptr<const File> file, TenonPrecision precision)
      : setting_{std::move(context), std::move(file), precision},
        runner_(setting_, setting_.file->graph, nullptr) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// As tenon_onnx_session_run.
  void run(Inputs inputs, std::span<TenonTensor*> outputs);
  /// Shows each executable of a run on these inputs once. All but the last stage run.
  void inspect(Inputs inputs, const Inspector& inspector);
  /// The launches of all those. It is valid until the next call.
  const TenonPlanInfo& plan(Inputs inputs);

 private:
  /// A copy of several plans, one after another.
  struct JoinedPlan {
    TenonPlanInfo info{};
    std::deque<TenonLaunchInfo> launches;
    std::deque<TenonPassInfo> passes;
    std::deque<std::string> words;
    std::deque<std::vector<uint32_t>> waits;
    std::vector<const TenonLaunchInfo*> launch_list;
    std::vector<const TenonPassInfo*> pass_list;

    void add(const TenonPlanInfo& plan);
  };

  void check(Inputs inputs) const;

  Setting setting_;
  Runner runner_;
  JoinedPlan plan_;
};

}  // namespace tenon::models::onnx
