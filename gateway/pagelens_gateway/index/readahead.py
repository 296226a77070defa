"""Asking the disk for a wave's pages all at once.

Left to page faults, they come one at a time, each with a long run of neighbours that pushes useful data out of the
page cache. Asking costs a system call a page, so it is done only while the process is reading from the disk.
"""

import mmap
import resource
from typing import Any

from numba import types

from pagelens_gateway.index.encoding import Pages
from pagelens_gateway.index.kernels.llvm import kernel

_madvise = types.ExternalFunction("madvise", types.intc(types.int64, types.int64, types.intc))
_last_reads = 0


def ask_for(pages: Pages, stride: int) -> None:
    global _last_reads
    usage = resource.getrusage(resource.RUSAGE_SELF)
    if (reads := usage.ru_inblock + usage.ru_majflt) != _last_reads:
        _last_reads = reads
        will_need(pages.addresses, pages.rows * stride // 8 + 8 if pages.bits else pages.rows * (stride + 4))


@kernel
def will_need(addresses: Any, sizes: Any) -> None:
    for page, address in enumerate(addresses):
        _madvise(address - address % mmap.PAGESIZE, sizes[page] + address % mmap.PAGESIZE, mmap.MADV_WILLNEED)
