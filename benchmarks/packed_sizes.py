"""The size of Hugging Face models' bfloat16 weights after pack."""

import argparse

import torch
from transformers import AutoModel

import torch_blit as blit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="names or folders")
    print("| model | MiB | packed | its large weights alone |\n| --- | --- | --- | --- |")
    for name in parser.parse_args().models:
        model = AutoModel.from_pretrained(name, dtype=torch.bfloat16)
        before = [weight.detach() for weight in model.parameters()]
        after = list(blit.pack(model).parameters())
        for old, new in zip(before, after, strict=True):
            if not torch.equal(old.view(torch.int16), blit.to(new).view(torch.int16)):
                raise RuntimeError(f"{name}: a weight did not come back")
        size = sum(weight.nbytes for weight in before)
        packed = sum(getattr(weight, "packed_bytes", weight.nbytes) for weight in after)
        small = sum(weight.nbytes for weight in after if not hasattr(weight, "packed_bytes"))
        shares = f"{packed / size:.3f} | {(packed - small) / (size - small):.3f}"
        print(f"| {name} | {size / 2**20:.0f} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
