#include "onnx/groups.h"

#include <algorithm>
#include <numeric>

#include "onnx/mapping.h"

namespace primcache::onnx {

std::vector<Verdict> FindGroups(const Graph& graph, bool takes_small) {
  const auto count = static_cast<int>(graph.nodes.size());
  const std::vector<int> makers = graph.Makers();
  std::vector<std::string> obstacles(count);
  // The most times that a path to the node leaves the nodes that we can take.
  std::vector<int> stages(count);
  std::vector<int> leaders(count);
  std::iota(leaders.begin(), leaders.end(), 0);
  const auto leader_of = [&](int node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  };
  std::vector<bool> gains(count, takes_small);
  for (int i = 0; i < count; ++i) {
    try {
      if (Mapping(graph, graph.nodes[i], nullptr).Steps()[0].gains)
        gains[i] = true;
    } catch (const std::invalid_argument& refusal) {
      obstacles[i] = refusal.what();
    }
    std::vector<int> before;
    for (int input : graph.nodes[i].inputs) {
      if (input != kAbsent && makers[input] != kAbsent)
        before.push_back(makers[input]);
    }
    for (int maker : before) {
      const bool leaves = obstacles[maker].empty() && !obstacles[i].empty();
      stages[i] = std::max(stages[i], stages[maker] + (leaves ? 1 : 0));
    }
    for (int maker : before) {
      if (!obstacles[i].empty() || !obstacles[maker].empty() ||
          stages[maker] != stages[i])
        continue;
      if (gains[leader_of(maker)]) gains[i] = true;
      leaders[leader_of(maker)] = i;
    }
  }
  std::vector<Verdict> verdicts;
  std::map<int, int> numbers;
  for (int i = 0; i < count; ++i) {
    Verdict verdict = {.why_left = obstacles[i]};
    if (obstacles[i].empty() && gains[leader_of(i)]) {
      verdict.group =
          numbers.try_emplace(leader_of(i), numbers.size()).first->second;
    } else if (obstacles[i].empty()) {
      verdict.why_left = "its group has no convolution or linear layer";
    }
    for (size_t covered : graph.nodes[i].covers) {
      verdicts.resize(std::max(verdicts.size(), covered + 1));
      verdicts[covered] = verdict;
    }
  }
  return verdicts;
}

}  // namespace primcache::onnx
