"""The host memory that foreach_copy_ takes for each entry of a list of CPU tensors."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import torch

import torch_blit as blit


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def bytes_per_entry(count: int) -> float:
    dsts, srcs = ([torch.full([1024], value) for _ in range(count)] for value in (0.0, 1.0))
    blit.foreach_copy_(dsts[:256], srcs[:256])  # Its code and threads are no part of the cost.
    before = peak_bytes()
    blit.foreach_copy_(dsts, srcs)
    grown = peak_bytes() - before
    if not all(map(torch.equal, dsts, srcs)):
        raise RuntimeError("torch-blit gave a wrong result")
    return grown / count


def main() -> None:
    print("| entries | growth of the peak resident size, in bytes an entry |\n| --- | --- |")
    for count in (40_960, 409_600):
        # A peak cannot be reset, so each size has a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(f"| {count} | {pool.submit(bytes_per_entry, count).result():.0f} |", flush=True)


if __name__ == "__main__":
    main()
