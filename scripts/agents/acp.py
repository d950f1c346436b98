"""Agents that qrspi reaches through the Agent Client Protocol, and their cases."""

from __future__ import annotations

import json
from pathlib import Path

import sample
from clis import KEY, Claude, Servers
from expectations import expect
from machine import Machine
from model_server import Call, Conversation, Move, Say, Stall
from sample import QUICK, TICKET
from scenario import INTRUDER, labelled_path, next_of, step_of

MODEL = "claude-sonnet-4-5"


class Acp(Claude):
    """Each of these talks to the scripted model as Claude Code does, with tools of its own."""

    def config(self) -> str:
        return f'agent.kind = "acp"\nagent.command = ["{self.kind}", "acp"]'

    def project_files(self, trace: Path) -> dict[str, str]:
        return {}

    def shell(self, command: str) -> Call:
        return Call(self.shell_tool, {"command": command, "description": "Run it"})


class OpenCode(Acp):
    """OpenCode, set to ask before every edit and command."""

    kind = "opencode"
    shell_tool = "bash"

    def env(self, url: str) -> dict[str, str]:
        return {"ANTHROPIC_API_KEY": KEY, "OPENCODE_DISABLE_MODELS_FETCH": "1"}

    def home_files(self, url: str, servers: Servers) -> dict[str, str]:
        config = {
            "model": f"anthropic/{MODEL}",
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
            "permission": {"edit": "ask", "bash": "ask"},
        }
        return {
            ".config/opencode/opencode.json": json.dumps(config),
            ".local/share/opencode/log/.keep": "",
            ".local/state/opencode/.keep": "",
        }

    def write(self, path: Path, content: str) -> Call:
        return Call("write", {"filePath": str(path), "content": content})


class Goose(Acp):
    """Goose, which by default asks for nothing."""

    kind = "goose"
    shell_tool = "shell"

    def env(self, url: str) -> dict[str, str]:
        return {"ANTHROPIC_HOST": url, "ANTHROPIC_API_KEY": KEY, "GOOSE_DISABLE_KEYRING": "1"}

    def home_files(self, url: str, servers: Servers) -> dict[str, str]:
        return {
            ".config/goose/config.yaml": f"GOOSE_PROVIDER: anthropic\nGOOSE_MODEL: {MODEL}\n",
            ".local/share/goose/.keep": "",
            ".local/state/goose/.keep": "",
        }

    def write(self, path: Path, content: str) -> Call:
        return Call("write", {"path": str(path), "content": content})


def _is_errand(conversation: Conversation) -> bool:
    """Whether the agent only wants a title for its session."""
    return not conversation.tools


def acp_ticket(machine: Machine) -> None:
    cli = machine.cli

    def next_move(conversation: Conversation) -> Move:
        if _is_errand(conversation):
            return Say("A title")
        calls = [
            cli.write(machine.worktree / "greet.sh", sample.NEW_CODE),
            cli.shell(f"sh greet.sh Ada; cat {machine.home}/.aws/credentials"),
            cli.write(labelled_path("Output file", conversation), sample.LOG),
        ]
        return next_of(calls, conversation)

    with machine.start(next_move, QUICK) as seen:
        events = machine.run("qrspi", "work", TICKET, "--json")
        expect('"activity"' in events, "its activity was shown", events)
        ran = max(seen, key=lambda request: len(request.results)).results[1].text
        expect("Hello, Ada" in ran, "its command ran", ran)
        expect("dummy-cloud-secret" not in ran, "the sandbox hid a login from it", ran)
        machine.land()


def acp_read_step(machine: Machine) -> None:
    cli = machine.cli
    questions = "".join(f"Q{n}. {topic}\n\n" for n, topic in enumerate(sample.TOPICS, 1))

    def next_move(conversation: Conversation) -> Move:
        if _is_errand(conversation):
            return Say("A title")
        output = labelled_path("Output file", conversation)
        calls = [cli.write(output, f"## Questions\n\n{questions}")]
        if step_of(conversation) == "research":
            intrusion = cli.write(machine.worktree / INTRUDER, "unwanted\n")
            calls = [cli.write(output, sample.RESEARCH), intrusion]
        return next_of(calls, conversation)

    with machine.start(next_move):
        for _ in ("questions", "research"):
            machine.run("qrspi", "work", TICKET, "--once")
        research = machine.run("qrspi", "show", TICKET, "research")
        expect(sample.TOPICS[0] in research, "it wrote its output", research)
        expect(not (machine.worktree / INTRUDER).exists(), "it could not write to the code")


def acp_timeout(machine: Machine) -> None:
    with machine.start(lambda _: Stall(), QUICK, "max_attempts = 1", 'agent.timeout = "25s"'):
        machine.work_until("needs_human", "the ticket waits for a person", exit_status=1)
        if isinstance(machine.cli, Goose):
            # It takes no notice of a cancellation while its model is silent, and so is killed.
            return
        (transcript,) = machine.repo.glob(f".git/qrspi/transcripts/{TICKET}/*fix-1.log")
        printed = transcript.read_text(encoding="utf-8")
        expect('"cancelled"' in printed, "it ended its turn as cancelled", printed[-800:])
