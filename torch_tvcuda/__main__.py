import argparse
import os
import sys

from .check import check
from .running import run

parser = argparse.ArgumentParser(prog="python -m torch_tvcuda")
commands = parser.add_subparsers(required=True, dest="command")
commands.add_parser("check", help="compare every operation with torchvision on each device, and time the pipelines")
runner = commands.add_parser(
    "run", help="run a Python program with enable()", usage="%(prog)s [--report] [-m] PROGRAM [ARGUMENT ...]"
)
runner.add_argument("--report", action="store_true", help="say at exit what ran on our kernels, and what did not")
runner.add_argument("-m", action="store_true", help="PROGRAM is a module, and not a script")
runner.add_argument("program", metavar="PROGRAM")

# All that follows the program is its own, whatever it looks like.
words = sys.argv[1:]
end = next((index + 1 for index, word in enumerate(words) if index > 0 and not word.startswith("-")), len(words))
options = parser.parse_args(words[:end])
if options.command == "check":
    sys.exit(0 if check() else 1)
if not (options.m or os.path.exists(options.program)):
    runner.error(f"there is no script {options.program}")
run(options.program, words[end:], options.m, options.report)
