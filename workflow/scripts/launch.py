"""Usage: launch.py --profile PROFILE OPTION... Start Snakemake, for the Makefile.

Snakemake keeps only the last `--config` and the last `--configfile`. Here they add up, in order.
"""

import argparse
import os
import sys

parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--config", "-C", nargs="*", action="extend")
parser.add_argument("--configfile", "--configfiles", nargs="+", action="extend")
lists, others = parser.parse_known_args()
joined = [word for name, items in vars(lists).items() if items for word in (f"--{name}", *items)]
os.execv(sys.executable, [sys.executable, "-m", "snakemake", *joined, *others])
