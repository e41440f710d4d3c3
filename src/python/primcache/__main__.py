"""The `primcache` command."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and neither the command nor a program that it runs may.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bundled/primcache", ["primcache", *sys.argv[1:]])


if __name__ == "__main__":
    main()
