// Every node that is cached or being made, by its key. Thread-safe.

#ifndef PRIMCACHE_STORE_NODE_MAP_H_
#define PRIMCACHE_STORE_NODE_MAP_H_

#include <memory>
#include <utility>

#include "store/records.h"

namespace primcache::store {

class NodeMap {
 public:
  NodeMap();
  ~NodeMap();

  std::shared_ptr<Node> Find(KeyView key) const;
  // The node under `key`, and whether this call added it.
  std::pair<std::shared_ptr<Node>, bool> FindOrAdd(KeyView key, OpKind kind);
  std::pair<std::shared_ptr<Node>, bool> FindOrAdd(
      const std::shared_ptr<Node>& node);
  // Needs a BriefSection, as under any Mutex.
  void Erase(const Node& node);

 private:
  struct Nodes;
  const std::unique_ptr<Nodes> nodes_;
};

}  // namespace primcache::store

#endif  // PRIMCACHE_STORE_NODE_MAP_H_
