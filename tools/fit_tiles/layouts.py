"""Prints the layouts that the tiles' cost model is fitted on, a line each."""

import argparse

import torch

from torch_blit.bench import layouts, wide

LEAST_BYTES, MOST_BYTES = 1e6, 3e8


def line_of(shape: tuple[int, ...], dst: layouts.View, src: layouts.View) -> str:
    sides = [(v.dtype.itemsize, v.buffer, v.offset, *v.strides) for v in (dst, src)]
    return " ".join(map(str, (len(shape), *shape, *sides[0], *sides[1])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=7, help="not one that a benchmark uses")
    parser.add_argument("--count", type=int, default=800, help="of everyday layouts")
    arguments = parser.parse_args()
    for layout in layouts.drawn(arguments.seed, arguments.count, LEAST_BYTES, MOST_BYTES):
        print(line_of(layout.shape, layout.dst, layout.src))
    for call in wide.drawn_calls(arguments.seed, 4 * arguments.count, 2**19, 2**26):
        src = call.views[-1]
        dense = torch.empty(call.shape, device="meta")
        clone = layouts.View(src.dtype, dense.numel(), dense.stride(), 0)
        print(line_of(call.shape, call.views[0] if call.operator == "copy_" else clone, src))


if __name__ == "__main__":
    main()
