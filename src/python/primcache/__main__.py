"""The `primcache` command."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, and `primcache ... | head` must not.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bundled/primcache", ["primcache", *sys.argv[1:]])


if __name__ == "__main__":
    main()
