import sys
from pathlib import Path

TOOLS = Path(__file__).parents[2] / "tools"
sys.path += [str(TOOLS / "bench/engines"), str(TOOLS / "examples/paddle_ops")]
