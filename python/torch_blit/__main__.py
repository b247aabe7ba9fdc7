"""`python -m torch_blit` says what was built, and `python -m torch_blit bench` measures it."""

import argparse
from pathlib import Path

from torch_blit import bench
from torch_blit._about import about
from torch_blit.bench import chart


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m torch_blit", description="With no command, prints what was built."
    )
    commands = parser.add_subparsers(dest="command")
    bench.add_arguments(commands.add_parser("bench", help="measure beside PyTorch and the limit"))
    drawing = commands.add_parser("chart", help="draw the benchmark's whole programs")
    drawing.add_argument("results", type=Path, help="from `bench --json`")
    drawing.add_argument("picture", type=Path, help="such as speed.png")
    arguments = parser.parse_args()
    if arguments.command == "bench":
        bench.run(arguments)
    elif arguments.command == "chart":
        chart.draw(arguments.results, arguments.picture)
    else:
        for name, value in about().items():
            print(f"{name:<12}{value}")


if __name__ == "__main__":
    main()
