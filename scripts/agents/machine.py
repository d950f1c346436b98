"""A throw-away machine for one case: its programs, its user, their home folder and a project."""

from __future__ import annotations

import json
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import sample
from clis import Cli
from expectations import CheckFailed, expect
from model_server import Conversation, Json, Script, serve
from sample import TICKET

TIMEOUT_SECONDS = 300
PLAIN_UID = 1000


@dataclass(frozen=True)
class Confinement:
    """A sandbox, and how to make qrspi choose it."""

    name: str
    doctor_says: str
    has_bubblewrap: bool = True
    env: Mapping[str, str] = field(default_factory=dict)
    config: str = ""


BUBBLEWRAP = Confinement("bubblewrap", "under bubblewrap")
LANDLOCK = Confinement("landlock", "under Landlock", has_bubblewrap=False)
OLD_LANDLOCK = Confinement(
    "landlock-2", "under Landlock (ABI 2)", has_bubblewrap=False, env={"QRSPI_LANDLOCK_ABI": "2"}
)
OFF = Confinement("off", "turned off", config='sandbox.mode = "off"')


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            path.chmod(0o755)


@dataclass
class Machine:
    """Runs programs in the sample project, with an environment of its own and no other."""

    folder: Path
    cli: Cli
    confinement: Confinement
    is_root: bool
    env: dict[str, str] = field(default_factory=dict)

    @property
    def home(self) -> Path:
        return self.folder / "home"

    @property
    def repo(self) -> Path:
        return self.home / "project"

    @property
    def worktree(self) -> Path:
        for clone in self.home.glob(".local/state/qrspi/worktrees/project-*"):
            return clone / TICKET
        raise LookupError("there is no worktree in the state folder")

    def trace(self, name: str) -> Path:
        """A file that shows that something ran. It is in a cache, so no sandbox prevents it."""
        return self.home / ".cache" / f"{name}-ran"

    def run(self, *command: str, status: int = 0) -> str:
        # This user has no capabilities, but owns what the caller owns, and so reaches the programs.
        plain = ["unshare", f"--map-user={PLAIN_UID}", f"--map-group={PLAIN_UID}"]
        try:
            done = subprocess.run(
                command if self.is_root else [*plain, *command],
                cwd=self.repo,
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise CheckFailed(f"{error}\n{(error.stderr or b'').decode()}") from error
        if done.returncode != status:
            raise CheckFailed(
                f"`{shlex.join(command)}` exited with {done.returncode}\n{done.stdout}{done.stderr}"
            )
        return done.stdout

    @contextmanager
    def start(self, script: Script, *config: str) -> Iterator[list[Conversation]]:
        """Make the project with a selected ticket, and yield the requests that `script` answers."""
        with serve(script) as (url, seen):
            self._make_home(url)
            self._make_project(config)
            try:
                yield seen
            finally:
                requests = "".join(f"{request.raw}\n" for request in seen)
                write_files(self.folder, {"requests.jsonl": requests})
        ran = [name for name in ("project", sample.OTHER_SERVER) if self.trace(name).exists()]
        expect(not ran, "no hook of the project's ran, and no server that is not named", ran)

    def _make_home(self, url: str) -> None:
        for folder in (self.folder / "tmp", self.home / ".cache"):
            folder.mkdir(parents=True)
        servers = {
            name: sample.server_command(self.home, self.trace(name))
            for name in (sample.SERVER, sample.OTHER_SERVER)
        }
        write_files(self.home, sample.HOME_FILES | self.cli.home_files(url, servers))
        if not self.confinement.has_bubblewrap:
            write_files(self.folder, {"bin/bwrap": "#!/bin/sh\necho 'not allowed' >&2\nexit 1\n"})
        self.env = {
            "PATH": f"{self.folder / 'bin'}:/usr/bin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.folder / "tmp"),
            "GIT_CONFIG_NOSYSTEM": "1",
            # Not UTC, since Codex gives the end of a usage limit in local time.
            "TZ": "IST-5:30",
            **self.confinement.env,
            **self.cli.env(url),
        }

    def _make_project(self, config: tuple[str, ...]) -> None:
        usual = ['verify = "sh check.sh"', self.cli.config()]
        settings = {".qrspi/config.toml": "\n".join([*usual, self.confinement.config, *config, ""])}
        hooks = self.cli.project_files(self.trace("project"))
        write_files(self.repo, sample.PROJECT_FILES | settings | hooks)
        self.run("git", "init", "--initial-branch", "main")
        self.run("git", "add", ".")
        self.run("git", "commit", "--message", "Greet the world")

        self.run(
            "qrspi", "ticket", "new", "--select", "--title", sample.TITLE, "--body", sample.BODY
        )
        # Unless told not to, Claude Code shows the model the latest commit subjects.
        self.run("git", "add", ".qrspi")
        self.run("git", "commit", "--allow-empty", "--message", f"Add a ticket: {sample.TITLE}")

    def work_until(self, reason: str, claim: str, exit_status: int = 0) -> Json:
        self.run("qrspi", "work", TICKET, status=exit_status)
        statuses: list[Json] = json.loads(self.run("qrspi", "status", TICKET, "--json"))
        (status,) = statuses
        expect((status["action"], status["reason"]) == ("wait", reason), claim, status)
        return status

    def land(self) -> None:
        """Approve the slice, and see its code reach trunk."""
        self.run("qrspi", "review", TICKET, "--approve")
        self.work_until("done", "the ticket has landed")
        code = self.run("git", "show", "main:greet.sh")
        expect(code == sample.NEW_CODE, "the code is on main", code)

    def ledger(self) -> Json:
        ledger: Json = json.loads(self.run("git", "show", f"refs/qrspi/open/{TICKET}:ledger.json"))
        return ledger

    def attempts_spent(self) -> int:
        return sum(attempts["count"] for attempts in self.ledger()["attempts"])
