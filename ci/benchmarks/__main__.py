"""Time gpusel beside the installed peers: python -m ci.benchmarks [topic ...] [--quick]"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from ci.benchmarks import harness

SUPPORT = {"__init__", "__main__", "features", "harness", "peers", "problems"}
TOPICS = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - SUPPORT)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all by default")
parser.add_argument("--quick", action="store_true", help="small sizes, to see that it all runs")
options = parser.parse_args()
if unknown := set(options.topics) - set(TOPICS):
    parser.error(f"unknown topic: {', '.join(unknown)}")

for topic in options.topics or TOPICS:
    print(f"\n{topic:<46}{'gpusel':>12}  {'peer':<32}{'ratio':>12}  answers", flush=True)
    import_module(f"ci.benchmarks.{topic}").run(options.quick)
if harness.disagreements:
    sys.exit(f"Answers differ in: {'; '.join(harness.disagreements)}")
