"""Keeps torch.compile out of offloading's own code, and lets it into the Modules."""

from torch.compiler import disable

from torch_blit._offload.detour import Detour
from torch_blit._offload.saved import Saver
from torch_blit._offload.streamer import Streamer

for _owner, _name, _with_callees in [
    (Detour, "__call__", False),
    (Streamer, "enter", True),
    (Streamer, "leave", True),
    (Saver, "pack", True),
    (Saver, "unpack", True),
]:
    setattr(_owner, _name, disable(getattr(_owner, _name), recursive=_with_callees))
