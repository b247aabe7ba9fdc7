"""Threads copy in the background, while the main one is interrupted, forks and captures graphs.

It exits with copies in flight. Its arguments are a device and a number of seconds.
"""

import json
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import nullcontext

import torch

import torch_blit as blit

DEVICE, SECONDS = sys.argv[1], float(sys.argv[2])
ON_GPU = DEVICE == "cuda"
counts, stop = Counter(), threading.Event()


def on_the_host(rng, count, value):
    return torch.full((count,), value, dtype=torch.int32, pin_memory=ON_GPU and rng.random() < 0.3)


def travel(seed, stream):
    rng = random.Random(seed)
    with torch.cuda.stream(stream) if ON_GPU else nullcontext():
        while not stop.is_set():
            count, value = rng.choice([7, 5000, 400_000, 3_000_000]), rng.randrange(1000)
            there = torch.empty(count, dtype=rng.choice([torch.int32, torch.int64]), device=DEVICE)
            # The first call's source and handle are dropped. The second follows it on its lane.
            blit.start_copy(there.chunk(3), on_the_host(rng, count, value).chunk(3))
            blit.start_copy(there[:1], on_the_host(rng, 1, value)).wait(non_blocking=True)
            back = on_the_host(rng, count, -1)
            work = blit.start_copy(back, there)
            del there
            work.wait()
            counts["right" if back.min() == back.max() == value else "wrong"] += 1


def start_many(value):
    source = torch.full_like(large, value, device="cpu")
    return [blit.start_copy(large, source) for _ in range(8)][-1]


def interrupt(value):
    work = start_many(value)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001)
        work.wait()
        time.sleep(5)
    except KeyboardInterrupt:
        work.wait()
    return large.min() == value


def fork(value):
    work = start_many(value)
    if (child := os.fork()) == 0:
        own = torch.zeros(3)
        blit.start_copy(own, torch.ones(3)).wait()
        os._exit(int(own.sum()))
    work.wait()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3 and large.min() == value


def capture(value):
    work, graph = start_many(value), torch.cuda.CUDAGraph()
    with torch.cuda.stream(streams[-1]):
        graph.capture_begin(capture_error_mode="thread_local")
        small.fill_(value)
        work.wait()
        graph.capture_end()
    graph.replay()
    return small.item() == large.min() == value


signal.signal(signal.SIGALRM, signal.default_int_handler)
large, small = torch.zeros(2**22, device=DEVICE), torch.zeros(1, device=DEVICE).fill_(1)
streams = [torch.cuda.Stream() if ON_GPU else None for _ in range(5)]
threads = [threading.Thread(target=travel, args=pair) for pair in enumerate(streams[:-1])]
for thread in threads:
    thread.start()
try:
    deadline, value = time.monotonic() + SECONDS, 0
    while time.monotonic() < deadline or not value:
        for disturb in (interrupt, fork, capture)[: 2 + ON_GPU]:
            counts[disturb.__name__ if disturb(value := value + 1) else "wrong"] += 1
    counts["threads that lasted"] = sum(thread.is_alive() for thread in threads)
finally:
    stop.set()
for thread in threads:
    thread.join()
print(json.dumps(counts))
start_many(0)
