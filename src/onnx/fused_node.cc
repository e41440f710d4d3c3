#include "onnx/fused_node.h"

#include <algorithm>

#include "primcache/warm_up.h"

namespace primcache::onnx {
namespace {

// They come from the session's own allocator, so its settings for memory hold.
class KernelBuffers final : public Buffers {
 public:
  KernelBuffers(Ort::KernelContext kernel, const std::vector<int>& outputs)
      : kernel_(kernel),
        outputs_(outputs),
        allocator_(kernel.GetAllocator(
            *static_cast<const OrtMemoryInfo*>(Ort::MemoryInfo::CreateCpu(
                OrtArenaAllocator, OrtMemTypeDefault)))) {}

  std::shared_ptr<void> Allocate(size_t bytes) override {
    if (bytes == 0) return nullptr;
    return {allocator_.Alloc(bytes),
            [this](void* buffer) { allocator_.Free(buffer); }};
  }
  float* Output(int value, const Dims& dims) override {
    const size_t position =
        std::ranges::find(outputs_, value) - outputs_.begin();
    auto* const given = kernel_.GetOutput(position, dims.begin(), dims.size())
                            .GetTensorMutableData<float>();
    const std::span output(given, CountOf(dims));
    // The user may have bound one buffer to an input and to an output.
    if (std::ranges::none_of(inputs, [&](std::span<const float> input) {
          return std::less<const float*>()(input.data(),
                                           output.data() + output.size()) &&
                 std::less<const float*>()(output.data(),
                                           input.data() + input.size());
        }))
      return given;
    return late_.emplace_back(given, output.size()).second.data();
  }
  void Finish() const {
    for (const auto& [output, values] : late_)
      std::ranges::copy(values, output);
  }
  bool IsOutput(int value) const override {
    return std::ranges::count(outputs_, value) > 0;
  }

  std::vector<std::span<const float>> inputs;

 private:
  std::vector<std::pair<float*, std::vector<float>>> late_;
  Ort::KernelContext kernel_;
  const std::vector<int>& outputs_;
  Ort::Allocator allocator_;
};

std::vector<int> IndexesIn(const Graph& graph,
                           const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<int> indexes;
  for (const Ort::ConstValueInfo& value : values) {
    const auto found =
        std::ranges::find(graph.values, value.GetName(), &Value::name);
    const bool needed = found != graph.values.end() && !found->is_constant;
    indexes.push_back(needed ? static_cast<int>(found - graph.values.begin())
                             : kAbsent);
  }
  return indexes;
}

}  // namespace

FusedNode::FusedNode(const Session& session, const Graph& graph,
                     const Ort::ConstNode& node, bool rests)
    : OrtNodeComputeInfo{},
      session_(session),
      rests_(rests),
      layers_{session.math, session.int8},
      program_(graph, layers_),
      inputs_(IndexesIn(graph, node.GetInputs())),
      outputs_(IndexesIn(graph, node.GetOutputs())) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*,
                   void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* kernel) {
    return Guarded([&] {
      static_cast<FusedNode*>(self)->Run(Ort::KernelContext(kernel));
    });
  };
  WarmOptions options;
  for (const auto& [name, weights] : layers_.weights)
    options.weights.push_back(weights);
  const Session::Scope scope(session);
  // What fails here fails again in a run, which then says why.
  WarmUp(session.context(), std::exchange(layers_.examples, {}),
         std::move(options))
      .Wait()
      .IgnoreError();
}

void FusedNode::Run(Ort::KernelContext kernel) const {
  KernelBuffers buffers(kernel, outputs_);
  std::vector<Array> values = program_.NewValues();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] == kAbsent) continue;
    const Ort::ConstValue input = kernel.GetInput(i);
    const Dims dims = DimsOf(input.GetTensorTypeAndShapeInfo().GetShape());
    Array& array = values[inputs_[i]] =
        Array::Dense(dims, PlainOrder(dims.size()));
    array.data =
        static_cast<float*>(const_cast<void*>(input.GetTensorRawData()));
    buffers.inputs.emplace_back(array.data, CountOf(dims));
  }
  const Session::Scope scope(session_);
  program_.Run(session_.context(), std::move(values), buffers);
  buffers.Finish();
  if (rests_) session_.Rest();
}

}  // namespace primcache::onnx
