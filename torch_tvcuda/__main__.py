import argparse
import sys

from .check import check

parser = argparse.ArgumentParser(prog="python -m torch_tvcuda")
commands = parser.add_subparsers(required=True, dest="command")
commands.add_parser("check", help="compare every operation with torchvision on each device, and time the pipelines")
parser.parse_args()
sys.exit(0 if check() else 1)
