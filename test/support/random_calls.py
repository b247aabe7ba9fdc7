"""Random calls of every operator, on views of a few arenas that they may share."""

import math
from dataclasses import dataclass, field, replace

import torch

from support import scaled
from support.contract import View
from support.model import (
    COMPLEXES,
    DTYPES,
    FLOATS,
    INTEGERS,
    Buffer,
    one_in,
    random_dtypes,
    random_geometry,
    random_reshape,
    random_shape,
)

SIGNED = [torch.half, torch.bfloat16, torch.float, torch.double, *COMPLEXES]
MOST_ELEMENTS = 2**18 + 1


@dataclass
class RandomCall:
    operator: str = ""
    args: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    places: list = field(default_factory=list)
    """Of each arena."""
    sizes: list = field(default_factory=list)
    contents: list = field(default_factory=list)
    """Views of keys and indices, with their values. All other bytes are random."""
    staging: View | None = None


class CallMaker:
    """Has a method for each operator, which returns its arguments and its options."""

    OPERATORS = (
        *("copy_", "copy_", "copy_flat_", "copy_flat_", "copy_tile_", "peer_copy_"),
        *("to_copy", "swap_", "swap_", "fill_", "add_", "sequence_", "set_sparse_"),
        *("foreach_copy_", "foreach_swap_", "foreach_fill_", "copy_blocks_"),
        *("convert_", "convert_", "foreach_convert_", "quantize_"),
    )

    def __init__(self, rng, places, thresholds, operator=None):
        self.rng, self.places, self.thresholds = rng, places, thresholds
        self.call = RandomCall(operator or rng.choice(self.OPERATORS))
        self.views = []
        self.call.args, self.call.options = getattr(self, self.call.operator)()

    def shape(self, dtype, most=MOST_ELEMENTS):
        """Often with a size, in elements or in bytes, next to a threshold."""
        rng = self.rng
        kind = rng.choice(["any", "any", "threshold", "threshold", "matrix", "channels"])
        if kind == "threshold":
            size = rng.choice(self.thresholds) // rng.choice([dtype.itemsize, 1])
            shape = [max(size + rng.choice([0, 1, -1]), 1)]
            shape.insert(rng.randrange(2), rng.choice([1, 2, 3, 9, 33]))
        elif kind == "matrix":
            shape = [rng.choice([16, 24, 64, 65, 144, 259, 528]) for _ in range(2)]
        elif kind == "channels":
            shape = [rng.choice([3, 2, 4, 16, 17]), rng.choice([512, 341, 342, 1500])]
            rng.shuffle(shape)
        if kind == "any" or math.prod(shape) > most:
            return random_shape(rng, min(most, 6000))
        return tuple(shape)

    def settled(self, view, place=None):
        """Gives the view a new arena if it has none, and makes room for it."""
        if view.arena is None:
            view = replace(view, arena=len(self.call.places))
            self.call.places.append(place or self.rng.choice(self.places))
            self.call.sizes.append(0)
        self.call.sizes[view.arena] = max(self.call.sizes[view.arena], view.end() + Buffer.GUARD)
        return view

    def view(self, shape, dtype, place=None, dense=False):
        """Now and then it lies over an earlier one, has signs, or overlaps itself."""
        rng = self.rng
        geometry = random_geometry(rng, shape, dtype)
        view = View(dtype, shape, geometry.strides, geometry.start, None)
        if dense or one_in(rng, 4):
            view = replace(view, strides=torch.empty(shape, device="meta").stride())
        elif one_in(rng, 25):
            view = replace(view, strides=tuple(rng.randrange(12) for _ in shape))
        if not dense and dtype in SIGNED and one_in(rng, 8):
            view = replace(view, conj=dtype.is_complex and one_in(rng, 2), neg=one_in(rng, 2))
        earlier = [v for v in self.views if place in (None, self.call.places[v.arena])]
        if earlier and one_in(rng, 5):
            other = rng.choice(earlier)
            if (other.shape, other.dtype) == (shape, dtype) and not dense and one_in(rng, 2):
                view = other
            steps = rng.choice([0, 1, *other.strides, other.count])
            view = replace(view, arena=other.arena, start=other.start + steps * dtype.itemsize)
        self.views.append(self.settled(view, place))
        return self.views[-1]

    def index(self, values, place):
        """In an arena of its own."""
        dtype, step = self.rng.choice([torch.int64, torch.int32]), self.rng.choice([1, 2])
        view = self.settled(View(dtype, (len(values),), (step,), Buffer.GUARD, None), place)
        self.call.contents.append((view, torch.tensor(values, dtype=dtype)))
        return view

    def beside(self, dst):
        """A place for a small operand."""
        return self.rng.choice(["cpu", self.call.places[dst.arena]])

    def blocking(self, **options):
        return {"non_blocking": one_in(self.rng, 2), **options}

    def staged(self, **options):
        if one_in(self.rng, 4):
            buffer = View(torch.uint8, (self.rng.choice([70_000, 3000, 700]),), (1,), 1, None)
            has_gpu = any(place.startswith("cuda") for place in self.places)
            self.call.staging = self.settled(buffer, "pinned" if has_gpu else "cpu")
        return self.blocking(**options)

    def copy_pair(self, most=MOST_ELEMENTS):
        to, of = random_dtypes(self.rng)
        shape = source_shape = self.shape(self.rng.choice([to, of]), most)
        if one_in(self.rng, 8):
            source_shape = tuple(self.rng.choice([1, n]) for n in shape)[self.rng.randrange(2) :]
        return self.view(shape, to), self.view(source_shape, of)

    def swap_pair(self, most=MOST_ELEMENTS):
        dtype = self.rng.choice(random_dtypes(self.rng))
        shape = self.shape(dtype, most)
        other = shape[::-1] if one_in(self.rng, 4) else shape
        a = self.view(shape, dtype)
        alike = one_in(self.rng, 4)  # Only then do the vectors of both sides line up.
        return a, self.settled(replace(a, arena=None)) if alike else self.view(other, dtype)

    def pairs(self, make):
        made = [make(20_000) for _ in range(self.rng.randint(1, 4))]
        if one_in(self.rng, 4):
            again = self.rng.choice(made)
            made.append(again[::-1] if again[0].shape == again[1].shape else again)
        return [list(side) for side in zip(*made, strict=True)]

    def operand(self, dst):
        rng = self.rng
        if one_in(rng, 2):
            kinds = INTEGERS if dst.dtype in INTEGERS else [*FLOATS, *INTEGERS, dst.dtype]
            return self.view((), rng.choice(kinds), self.beside(dst))
        return rng.randrange(100) + (0 if dst.dtype in INTEGERS else 0.3)

    def destination(self, dtypes, most=MOST_ELEMENTS):
        dtype = self.rng.choice(dtypes)
        return self.view(self.shape(dtype, most), dtype)

    def copy_(self):
        return list(self.copy_pair()), self.staged()

    def copy_flat_(self):
        to, of = random_dtypes(self.rng)
        dst = self.view(self.shape(to), to)
        src = self.view(dst.shape[::-1] if one_in(self.rng, 2) else self.shape(of), of)
        most = min(dst.count, src.count)
        return [dst, src], self.staged(count=most - self.rng.choice([0, self.rng.randrange(most)]))

    def copy_tile_(self):
        rng, dtypes = self.rng, random_dtypes(self.rng)
        shape = self.shape(dtypes[0], 40_000)
        rows, cols = math.prod(shape[:-1]), math.prod(shape[-1:])
        shapes = [(rows, cols), (rows + 1, cols + 3), (rows * cols + 2,)]
        return [*(self.view(rng.choice(shapes), d) for d in dtypes), rows, cols], self.staged()

    def peer_copy_(self):
        dtype = self.rng.choice(DTYPES)
        shape = self.shape(dtype)
        shapes = shape, random_reshape(self.rng, math.prod(shape))
        return [self.view(each, dtype, dense=True) for each in shapes], self.blocking()

    def to_copy(self):
        to, of = random_dtypes(self.rng)
        device = self.rng.choice(self.places).replace("pinned", "cpu")
        return [self.view(self.shape(of), of), torch.device(device), to], self.blocking()

    def swap_(self):
        return list(self.swap_pair()), self.blocking()

    def fill_(self):
        dst = self.destination(DTYPES)
        return [dst, self.operand(dst)], {}

    def add_(self):
        dst = self.destination([*INTEGERS, *FLOATS, *COMPLEXES])
        return [dst, self.operand(dst)], {}

    def sequence_(self):
        dst = self.destination([*INTEGERS, *FLOATS])
        steps = [1, -3, 2**61 + 5] if dst.dtype in INTEGERS else [1, -0.1, 1e-3]
        return [dst, self.operand(dst), self.rng.choice(steps)], {}

    def set_sparse_(self):
        rng, (to, of) = self.rng, random_dtypes(self.rng)
        dst = self.view(self.shape(to), to)
        first, step, count = rng.randrange(99), rng.randrange(999), rng.choice([1, 5, 300, 1100])
        keys = [(first + step * i * i) % dst.count for i in range(count)]
        if one_in(rng, 3):
            keys[rng.randrange(count)] = rng.choice([-1, dst.count])
        arguments = [dst, self.index(keys, self.beside(dst)), self.view((count,), of)]
        return arguments, {"skip_invalid": one_in(rng, 2)}

    def foreach_copy_(self):
        return self.pairs(self.copy_pair), self.blocking()

    def foreach_swap_(self):
        return self.pairs(self.swap_pair), self.blocking()

    def foreach_fill_(self):
        dsts = [self.destination(DTYPES, 20_000) for _ in range(self.rng.randint(1, 4))]
        return [dsts, self.rng.randrange(100)], {}

    def copy_blocks_(self):
        rng, dtypes = self.rng, random_dtypes(self.rng)
        block, blocks = self.shape(dtypes[0], 3000), rng.choice([5, 2, 9])
        dim = rng.randint(0, len(block))
        shape = (*block[:dim], blocks, *block[dim:])
        layers = [[self.view(shape, dtype) for dtype in dtypes] for _ in range(rng.randint(1, 3))]
        to = rng.sample(range(blocks), rng.randint(1, blocks))
        of = [rng.randrange(blocks) for _ in to]
        if one_in(rng, 4):
            rng.choice([to, of])[0] = rng.choice([-1, blocks])
        skip_invalid = one_in(rng, 2)
        if not skip_invalid and one_in(rng, 6):  # With it, the block would be unspecified.
            to[-1] = to[0]
        dsts, srcs = (list(side) for side in zip(*layers, strict=True))
        indices = [self.index(values, self.beside(dsts[0])) for values in (to, of)]
        options = self.blocking(dim=dim, cast=True, skip_invalid=skip_invalid)
        return [dsts, srcs, *indices], options

    def scalable_pair(self, most=70_000):
        to, of = self.rng.choices(scaled.DTYPES, k=2)
        shape = source_shape = self.shape(self.rng.choice([to, of]), most)
        if one_in(self.rng, 8):
            source_shape = tuple(self.rng.choice([1, n]) for n in shape)[self.rng.randrange(2) :]
        return self.view(shape, to), self.view(source_shape, of)

    def block(self, shape, least=0):
        extents = [1, 1, 2, 3, 8, 16, 32, 128, -1, -1]
        return self.rng.choices(extents, k=self.rng.randint(min(least, len(shape)), len(shape)))

    def factor(self, shape, places):
        """Often of everyday values, since random bits mostly overflow or vanish."""
        rng, dtype = self.rng, self.rng.choice(scaled.FACTOR_DTYPES)
        if one_in(rng, 4):
            return self.view(shape, dtype, rng.choice(places))
        geometry = random_geometry(rng, shape, dtype)
        view = View(dtype, shape, geometry.strides, geometry.start, None)
        view = self.settled(view, rng.choice(places))
        values = torch.arange(view.count) * 0.37 % 3 + rng.choice([0.01, 1, 50])
        self.call.contents.append((view, values.to(dtype)))
        return view

    def formula(self, pairs, shapes):
        """The options that are given, of a seed and of factors with these shapes."""
        shared = set.intersection(*({self.call.places[v.arena] for v in pair} for pair in pairs))
        places = ["cpu", *sorted(shared - {"cpu", "pinned"}) * 2]
        options = {n: self.factor(s, places) for n, s in shapes.items() if not one_in(self.rng, 4)}
        if one_in(self.rng, 2):
            options["seed"] = self.view((), torch.int64, self.rng.choice(places))
        return self.blocking(**options)

    def convert_(self):
        dst, src = self.scalable_pair()
        block = self.block(dst.shape)

        def factor_shape():
            counts = scaled.block_counts(dst.shape, block)
            return tuple(self.rng.choice([n, n, 1]) for n in counts)[self.rng.choice([0, 0, 1]) :]

        options = self.formula([(dst, src)], {"scale": factor_shape(), "shift": factor_shape()})
        return [dst, src], options | {"block": block, "divide": one_in(self.rng, 2)}

    def foreach_convert_(self):
        dsts, srcs = self.pairs(self.scalable_pair)
        return [dsts, srcs], self.formula(list(zip(dsts, srcs, strict=True)), {"scale": ()})

    def quantize_(self):
        rng, of = self.rng, self.rng.choice([*scaled.DTYPES, *[torch.bfloat16, torch.float] * 4])
        place, to = rng.choice(self.places), rng.choice(scaled.CODE_DTYPES)
        aligned = one_in(rng, 2)  # As a GPU's single pass needs.
        shape = tuple(rng.choices([16, 32, 144, 256], k=2)) if aligned else self.shape(of, 70_000)
        shape = shape or (1,)
        block = self.block(shape, least=1)

        def matrix(dtype, strides):
            if not aligned:
                return self.view(shape, dtype, place)
            return self.settled(View(dtype, shape, strides, Buffer.GUARD, None), place)

        dst, src = (matrix(dtype, (shape[-1], 1)) for dtype in (to, of))
        dtype = rng.choice([torch.float, torch.float8_e8m0fnu])
        scale = self.view(scaled.block_counts(shape, block), dtype, place)
        twin = {"twin": matrix(to, (1, shape[0]))} if one_in(rng, 2) else {}
        return [dst, scale, src], {"block": block, **twin}
