#include "store/node_map.h"

#include <new>

#include "process/fork.h"
#include "tbb/concurrent_hash_map.h"

namespace primcache::store {
namespace {

struct Compare {
  static size_t hash(KeyView key) { return key.hash; }
  static bool equal(KeyView a, KeyView b) { return a == b; }
};

}  // namespace

// Not TBB's allocator: sanitizers and malloc_trim() cannot see into that. An
// accessor spins while it waits, so none is held for longer than it takes to
// copy a pointer.
struct NodeMap::Nodes
    : tbb::concurrent_hash_map<
          KeyView, std::shared_ptr<Node>, Compare,
          std::allocator<std::pair<const KeyView, std::shared_ptr<Node>>>> {};

NodeMap::NodeMap() : nodes_(std::make_unique<Nodes>()) {}
NodeMap::~NodeMap() = default;

std::shared_ptr<Node> NodeMap::Find(KeyView key) const {
  const process::BriefSection section;
  Nodes::const_accessor found;
  return nodes_->find(found, key) ? found->second : nullptr;
}

std::pair<std::shared_ptr<Node>, bool> NodeMap::FindOrAdd(KeyView key,
                                                          OpKind kind) {
  if (std::shared_ptr<Node> found = Find(key)) return {std::move(found), false};
  return FindOrAdd(std::make_shared<Node>(key, kind));
}

std::pair<std::shared_ptr<Node>, bool> NodeMap::FindOrAdd(
    const std::shared_ptr<Node>& node) {
  const process::BriefSection section;
  Nodes::const_accessor found;
  try {
    nodes_->insert(found, {node->key.view(), node});
  } catch (const std::bad_alloc&) {
    // TBB grows its table after inserting, so the node may be in all the same.
    found.release();
    if (!nodes_->find(found, node->key.view())) throw;
  }
  return {found->second, found->second == node};
}

void NodeMap::Erase(const Node& node) { nodes_->erase(node.key.view()); }

}  // namespace primcache::store
