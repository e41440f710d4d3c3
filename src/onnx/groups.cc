#include "onnx/groups.h"

#include <algorithm>
#include <limits>

#include "onnx/mapping.h"
#include "onnx/sets.h"

namespace primcache::onnx {
namespace {

struct Candidate {
  bool fits() const { return obstacle.empty(); }

  std::string obstacle = {};
  bool gains = false;
  // The nodes that make its inputs.
  std::vector<int> before = {};
  // It rises wherever a path leaves the nodes that we can take.
  int stage = 0;
};

// The group of each node, as one of its nodes. It is kAbsent if that has no
// gain.
std::vector<int> JoinStages(const std::vector<Candidate>& nodes) {
  Sets sets(nodes.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (int maker : nodes[i].before) {
      if (nodes[i].fits() && nodes[maker].fits() &&
          nodes[maker].stage == nodes[i].stage)
        sets.Join(maker, i);
    }
  }
  std::vector<bool> gains(nodes.size());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (nodes[i].fits() && nodes[i].gains) gains[sets.Of(i)] = true;
  }
  std::vector<int> groups(nodes.size(), kAbsent);
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (gains[sets.Of(i)]) groups[i] = sets.Of(i);
  }
  return groups;
}

// Nodes wait for their readers, so that a mask or a first layer joins their
// group.
void Postpone(std::vector<Candidate>& nodes) {
  constexpr int kUnread = std::numeric_limits<int>::max();
  std::vector<int> latest(nodes.size(), kUnread);
  for (size_t i = nodes.size(); i-- > 0;) {
    if (nodes[i].fits() && latest[i] != kUnread) nodes[i].stage = latest[i];
    for (int maker : nodes[i].before)
      latest[maker] =
          std::min(latest[maker], nodes[i].stage - (nodes[i].fits() ? 0 : 1));
  }
}

}  // namespace

std::vector<Verdict> FindGroups(Graph graph, bool takes_small) {
  const std::vector<int> makers = graph.Makers();
  const std::vector<bool> early = FindEarlyValues(graph);
  // Between quantized layers, a group would keep ONNX Runtime from fusing them.
  const bool is_quantized =
      std::ranges::any_of(graph.values, &Value::is_dequantized) ||
      std::ranges::any_of(graph.nodes, [](const Node& node) {
        return node.op.ends_with("MatMulNBits");
      });
  const auto gains = [&](const Step& step) {
    return std::holds_alternative<op::Attention>(step.op) ? !is_quantized
                                                          : step.gains();
  };
  std::vector<Candidate> nodes;
  for (const Node& node : graph.nodes) {
    Candidate own;
    try {
      own.gains =
          std::ranges::any_of(Mapping(graph, node, early).Steps(), gains) ||
          takes_small;
    } catch (const std::invalid_argument& refusal) {
      own.obstacle = refusal.what();
    }
    for (int input : node.inputs) {
      if (input == kAbsent || makers[input] == kAbsent) continue;
      const Candidate& maker = nodes[own.before.emplace_back(makers[input])];
      own.stage = std::max(own.stage,
                           maker.stage + (maker.fits() && !own.fits() ? 1 : 0));
    }
    nodes.push_back(std::move(own));
  }
  Postpone(nodes);
  const std::vector<int> groups = JoinStages(nodes);
  std::vector<Verdict> verdicts;
  std::map<int, int> numbers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    Verdict verdict = {.why_left = nodes[i].obstacle};
    if (groups[i] != kAbsent) {
      verdict.group =
          numbers.try_emplace(groups[i], numbers.size()).first->second;
      verdict.is_early = early[graph.nodes[i].outputs[0]];
    } else if (nodes[i].fits()) {
      verdict.why_left =
          "its group has no convolution or linear layer that would gain";
    }
    for (size_t covered : graph.nodes[i].covers) {
      verdicts.resize(std::max(verdicts.size(), covered + 1));
      verdicts[covered] = verdict;
    }
  }
  return verdicts;
}

void Marks::Note(const Graph& whole, const std::vector<Verdict>& verdicts) {
  const std::vector<int> makers = whole.Makers();
  for (size_t i = 0; i < whole.nodes.size(); ++i) {
    for (int output : whole.nodes[i].outputs) {
      if (output == kAbsent || verdicts[i].group == kAbsent) continue;
      if (verdicts[i].is_early) early_.insert(whole.values[output].name);
      if (whole.values[output].is_output)
        final_.insert(whole.values[output].name);
    }
    for (int input : whole.nodes[i].inputs) {
      if (input != kAbsent && makers[input] != kAbsent &&
          verdicts[makers[input]].group != verdicts[i].group)
        final_.erase(whole.values[input].name);
    }
  }
}

void Marks::Apply(Graph& group) const {
  for (Value& value : group.values) {
    value.is_early = early_.contains(value.name);
    value.is_final = final_.contains(value.name);
  }
}

}  // namespace primcache::onnx
