"""python -m benchmarks [PART ...]"""

import argparse
from importlib import import_module

PARTS = ("training", "shakespeare", "using", "preparing", "lengths")

parser = argparse.ArgumentParser("make bench", description="Time lm_zoo beside its peers.")
parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}; the default is all")
for part in parser.parse_args().parts:
    print(f"\n## {part}\n", flush=True)
    import_module(f"benchmarks.{part}").main()
