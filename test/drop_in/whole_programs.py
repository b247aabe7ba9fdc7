"""Programs that know nothing of torch-blit. Each prints a digest of its results."""

import hashlib
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch.utils.data import DataLoader

PATIENCE = 60  # Seconds, after which a worker counts as hung.


def noise(seed, *shape):
    """From NumPy, so that making it starts none of PyTorch's threads."""
    return torch.from_numpy(np.random.default_rng(seed).random(shape, np.float32))


def digest(*tensors):
    return hashlib.sha256(b"".join(t.cpu().numpy().tobytes() for t in tensors)).hexdigest()


def on_one_thread(seed):
    """Large enough to be served, and PyTorch does each without OpenMP."""
    columns = [noise(seed + i, 30000, 1) for i in range(8)]
    rows = [torch.empty(2000) for _ in range(500)]
    torch._foreach_copy_(rows, list(noise(seed, 500, 2000)))
    turned = noise(seed, 1000, 500).t().contiguous()
    return digest(turned, torch.cat(columns, 1), noise(seed, 500, 100).roll(50, 1), *rows)


def rearranged(x):
    return torch.cat([x.flip(1), x.roll((3, 5), (0, 1))], 1).t().contiguous().half()


def in_a_worker(seed):
    return on_one_thread(seed), digest(rearranged(noise(seed, 1000, 500) + 1))


def pool(method):
    first = on_one_thread(0)
    with multiprocessing.get_context(method).Pool(2) as workers:  # It ends them by a signal.
        return first, workers.map_async(in_a_worker, range(4)).get(PATIENCE)


class Images:
    def __len__(self):
        return 16

    def __getitem__(self, index):
        return noise(index, 224, 224, 3).permute(2, 0, 1).contiguous()


def data_loader(device):
    pins = device == "cuda"
    loader = DataLoader(Images(), 4, num_workers=2, timeout=PATIENCE, pin_memory=pins)
    return [digest(rearranged(x.to(device, non_blocking=True).view(-1, 224))) for x in loader]


def threads(device):
    def work(seed):
        stream = torch.cuda.Stream() if device == "cuda" else None
        with torch.cuda.stream(stream):
            return digest(rearranged(noise(seed, 1024, 1024).to(device, non_blocking=True)))

    with ThreadPoolExecutor(12) as workers:
        return list(workers.map(work, range(24)))


def deterministic(device):
    torch.use_deterministic_algorithms(True)
    x = noise(0, 1024, 1024).to(device).requires_grad_()
    rearranged(x).square().backward(noise(1, 2048, 1024).to(device, torch.half))
    return digest(x.grad)


def side_streams(device):
    """It is right, so PyTorch's stream sanitizer must have nothing to say."""
    side, x, results = torch.cuda.Stream(), noise(0, 4096, 4096).to(device), []
    for move in (x.cpu, x.t().cpu, lambda: x.to("cpu", torch.half)):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x.add_(1)
            results.append(move())
        results.append(x.sum())
    return digest(*results)


if __name__ == "__main__":
    torch.set_num_threads(2)
    print(globals()[sys.argv[1]](sys.argv[2]))
