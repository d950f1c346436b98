"""Furnishes the namespaces that scripts/check-agents has made."""

from __future__ import annotations

import fcntl
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path


def bring_up_loopback() -> None:
    """Bring up `lo`, which is down only in a new network namespace."""
    get_flags, set_flags, up = 0x8913, 0x8914, 0x1  # SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP
    ifreq = struct.Struct("16sH22x")
    with socket.socket() as sock:
        _, flags = ifreq.unpack(fcntl.ioctl(sock, get_flags, ifreq.pack(b"lo", 0)))
        if flags & up:
            sys.exit("not in a new network namespace: run scripts/check-agents instead")
        fcntl.ioctl(sock, set_flags, ifreq.pack(b"lo", flags | up))


def replace_tmp(scratch: Path, needed: Iterable[Path]) -> None:
    """Mount a new /tmp, which keeps only the entries that hold `scratch` or a `needed` path.

    Whatever TMPDIR says, Codex uses a folder there that the user's own Codex uses too.
    """
    tmp, new = Path("/tmp").resolve(), scratch / "tmp"
    paths = [form for path in (scratch, *needed) for form in (path, path.resolve())]
    new.mkdir()
    _mount("--types", "tmpfs", "tmpfs", new)
    for name in {path.relative_to(tmp).parts[0] for path in paths if tmp in path.parents}:
        if (tmp / name).is_dir():
            (new / name).mkdir()
        else:
            (new / name).touch()
        _mount("--bind", tmp / name, new / name)
    _mount("--move", new, tmp)
    new.rmdir()


def _mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)
