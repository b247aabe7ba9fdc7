"""The benchmark with the tables and peers that only this project needs: `python -m benchmarks`."""

import argparse

from benchmarks import growth, loaders, onednn, tangled
from torch_blit import bench
from torch_blit.bench import cpu, files

with_peers = {
    table.name: table for table in (cpu.table(oneDNN=onednn.reorder), files.table(loaders.peers))
}
tables = [with_peers.get(table.name, table) for table in bench.TABLES]
tables += [*growth.TABLES, tangled.TABLE]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
bench.add_arguments(parser, tables)
bench.run(parser.parse_args(), tables)
