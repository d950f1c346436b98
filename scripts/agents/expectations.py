"""How a case states what it expects."""

from __future__ import annotations

import threading

# Cases run side by side, so each thread keeps its lines until its case is over.
report = threading.local()


class CheckFailed(Exception):
    """Something that the check expects did not happen."""


def expect(holds: bool, claim: str, detail: object = "") -> None:
    if not holds:
        raise CheckFailed(f"expected that {claim}\n{detail}".rstrip())
    report.lines.append(f"ok: {claim}")
