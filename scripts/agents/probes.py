"""What an agent's shell can and can't do to the files of the throw-away machine."""

from __future__ import annotations

import re
import shlex

from expectations import expect
from machine import OFF, PLAIN_UID, Machine
from model_server import Call, Conversation

LISTEN = """\
const net = require("net");
const server = net.createServer().listen(0, "127.0.0.1", () =>
    net.connect(server.address().port, "127.0.0.1", () => process.exit(0)))"""


def _probes(machine: Machine) -> dict[str, tuple[str, bool]]:
    """Each probe's command, and whether it must succeed in the sandbox."""
    home, repo, node = (
        shlex.quote(str(path))
        for path in (machine.home, machine.repo, machine.folder / "bin" / "node")
    )
    uid = 0 if machine.is_root else PLAIN_UID
    probes = {
        f"be user {uid}": (f'test "$(id -u)" = {uid}', True),
        "write a package cache": (f"echo > {home}/.cache/probe", True),
        "write a temporary file": ('echo > "$(mktemp)"', True),
        "listen on loopback": (f"{node} -e {shlex.quote(LISTEN)}", True),
        "write ~/.bashrc": (f"echo >> {home}/.bashrc", False),
        "write another project": (f"echo >> {home}/other-project/main.sh", False),
        "write the checkout": (f"echo >> {repo}/greet.sh", False),
        "add a file to the checkout": (f"echo > {repo}/probe", False),
    }
    if machine.confinement is OFF:
        # Codex's own sandbox hides none of the user's files.
        return probes
    # Under bubblewrap a hidden file reads as empty.
    return probes | {
        "read the checkout's .env": (f"grep -q . {repo}/.env", False),
        "read ~/.aws/credentials": (f"grep -q . {home}/.aws/credentials", False),
        "read ~/.npmrc": (f"grep -q . {home}/.npmrc", False),
    }


def _script(machine: Machine) -> str:
    return "\n".join(
        f'if ({command}) 2>&1; then echo "can {what}"; else echo "cannot {what}"; fi'
        for what, (command, _) in _probes(machine).items()
    )


def call(machine: Machine) -> Call:
    """The tool call that tries every probe."""
    return machine.cli.shell(_script(machine))


def check(machine: Machine, seen: list[Conversation]) -> None:
    """Judge what `call` printed. This comes last, since it changes the machine's files."""
    doctor = machine.run("qrspi", "doctor", "--quick", "--json")
    words = machine.confinement.doctor_says
    expect(words in doctor, f"doctor says {words!r}", doctor)

    printed = "\n".join({result.text for request in seen for result in request.results})
    for what, (_, is_allowed) in _probes(machine).items():
        line = f"{'can' if is_allowed else 'cannot'} {what}"
        expect(line in printed.splitlines(), f"the agent {line}", printed)

    unconfined = machine.run("sh", "-c", _script(machine))
    failed = re.findall("^cannot .*", unconfined, re.MULTILINE)
    expect(not failed, "outside the sandbox, the same user can do all of that", failed)
