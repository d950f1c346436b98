"""Drive qrspi with each agent CLI, and check what the model saw and could do, and how it fails.

Run it through scripts/check-agents, which supplies the CLIs and the namespaces.
"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import acp
import namespaces
import outages
import tickets
from clis import Claude, Cli, Codex
from expectations import CheckFailed, report
from machine import BUBBLEWRAP, LANDLOCK, OFF, OLD_LANDLOCK, Confinement, Machine

PROGRAMS = ("qrspi", "claude", "codex", "opencode", "goose", "git", "node", "unshare")


@dataclass(frozen=True)
class Case:
    """One check, and the machine that it runs on."""

    check: Callable[[Machine], None]
    cli: Cli
    confinement: Confinement = BUBBLEWRAP
    is_root: bool = False

    @property
    def name(self) -> str:
        check, user = self.check.__name__.replace("_", "-"), "root" if self.is_root else "user"
        return f"{check}/{self.cli.kind}/{self.confinement.name}/{user}"


def all_cases() -> list[Case]:
    """The slowest come first."""
    claude, codex = Claude(), Codex()
    for_each_cli = [
        (tickets.whole_ticket, BUBBLEWRAP, True),
        (tickets.whole_ticket, BUBBLEWRAP, False),
        (tickets.whole_ticket, LANDLOCK, True),
        (tickets.whole_ticket, LANDLOCK, False),
        (outages.overload, BUBBLEWRAP, False),
        (outages.usage_limit, LANDLOCK, False),
        (outages.failed_login, BUBBLEWRAP, False),
        (outages.doctor, LANDLOCK, False),
        (tickets.denied_write, BUBBLEWRAP, False),
        (tickets.quick_ticket, OLD_LANDLOCK, False),
        (tickets.instructions_and_servers, BUBBLEWRAP, False),
        (tickets.instructions_and_servers, LANDLOCK, False),
    ]
    return [
        Case(outages.timeout, claude),
        Case(tickets.whole_ticket, codex, OFF),
        *(
            Case(check, cli)
            for check in (acp.acp_timeout, acp.acp_ticket, acp.acp_read_step)
            for cli in (acp.OpenCode(), acp.Goose())
        ),
        *(
            Case(check, cli, confinement, is_root)
            for check, confinement, is_root in for_each_cli
            for cli in (claude, codex)
        ),
    ]


def run_case(case: Case, scratch: Path, programs: dict[str, Path]) -> tuple[bool, str]:
    """Say whether `case` passed, and what it found."""
    folder = scratch.resolve() / case.name.replace("/", "-")
    (folder / "bin").mkdir(parents=True)
    for name, path in programs.items():
        (folder / "bin" / name).symlink_to(path)
    report.lines, began = [], time.monotonic()
    try:
        case.check(Machine(folder, case.cli, case.confinement, case.is_root))
    except (CheckFailed, LookupError, ValueError) as error:
        why = str(error) if isinstance(error, CheckFailed) else traceback.format_exc()
        where = f"The project and the model's requests are in {folder}"
        return False, "\n".join([f"== {case.name}", *report.lines, f"FAILED: {why}", where])
    shutil.rmtree(folder)
    return True, f"ok: {case.name} ({len(report.lines)} checks, {time.monotonic() - began:.0f} s)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in PROGRAMS:
        parser.add_argument(f"--{name}", type=Path, required=True, help=f"the {name} program")
    parser.add_argument("--scratch", type=Path, required=True, help="an empty folder to work in")
    parser.add_argument("words", nargs="*", help="run the cases whose names have one of these")
    arguments = parser.parse_args()
    programs: dict[str, Path] = {name: getattr(arguments, name) for name in PROGRAMS}
    for path in programs.values():
        # A dangling link would let the search of PATH go on to some other copy.
        if not (path.is_absolute() and shutil.which(path)):
            parser.error(f"{path} is not the absolute path of a program")
    words = arguments.words or [""]
    cases = [case for case in all_cases() if any(word in case.name for word in words)]
    if not cases:
        parser.error("\n  ".join(["no such case; there are:", *(c.name for c in all_cases())]))

    namespaces.bring_up_loopback()
    namespaces.replace_tmp(
        arguments.scratch, [*programs.values(), Path(__file__), Path(sys.executable)]
    )
    failures = 0
    # Some cases mostly wait. More at once would starve the one that has a time limit.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 2) as pool:
        outcomes = pool.map(lambda case: run_case(case, arguments.scratch, programs), cases)
        for passed, found in outcomes:
            print(found, file=sys.stdout if passed else sys.stderr)
            failures += not passed
    print(f"{len(cases) - failures} of {len(cases)} cases passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
