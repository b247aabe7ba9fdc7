"""`python -m torch_blit` says what was built, and `python -m torch_blit bench` measures it."""

import argparse

from torch_blit import bench
from torch_blit._about import about


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m torch_blit", description="With no command, prints what was built."
    )
    commands = parser.add_subparsers(dest="command")
    bench.add_arguments(commands.add_parser("bench", help="measure beside PyTorch and the limit"))
    arguments = parser.parse_args()
    if arguments.command == "bench":
        bench.run(arguments)
    else:
        for name, value in about().items():
            print(f"{name:<12}{value}")


if __name__ == "__main__":
    main()
