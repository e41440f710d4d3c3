#!/usr/bin/env bash
# Sets up, builds what is stale and runs build/bin/primcache with these arguments.
set -euo pipefail
# shellcheck source=tools/setup/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup/build.sh"

set_up
build "$root/build" primcache_cli
exec "$root/build/bin/primcache" "$@"
