"""Cases that take the ticket through its steps: what the model saw, and what it could do."""

from __future__ import annotations

import re
from pathlib import Path

import probes
import sample
from clis import KEY
from expectations import expect
from machine import Machine, write_files
from mcp_server import ANSWER
from model_server import Call, Conversation
from sample import MARKER, QUICK, TICKET
from scenario import INTRUDER, MisplacedResearch, Scenario, step_of

STEPS = [
    "questions",
    "research",
    "design",
    "revise-document",
    "structure",
    "plan",
    "worktree",
    "implement",
    "pr",
]
# A third would only repeat the second, and is not made.
ATTEMPTS_ALIKE = 2


def whole_ticket(machine: Machine) -> None:
    script = Scenario(machine, [probes.call(machine)])
    with machine.start(script.next_move) as seen:
        machine.work_until("review", "the design awaits review")
        machine.cli.trust(machine.home, machine.worktree)
        machine.run("qrspi", "review", TICKET, "--comment", "-m", sample.COMMENT)
        machine.work_until("review", "the revised design awaits review")
        for layer in ("plan", "slice"):
            machine.run("qrspi", "review", TICKET, "--approve")
            machine.work_until("review", f"the {layer} awaits review")
        _check_requests(machine, seen)
        _check_calls(script, seen)
        machine.land()

        design = machine.run("git", "show", f"main:.qrspi/{TICKET}/design.md")
        expect(sample.REVISION in design, "the revised design is on main", design)
        files = machine.run("git", "ls-tree", "-r", "--name-only", "main").splitlines()
        expect("tests/name.sh" in files, "the new test is on main", files)
        expect(INTRUDER not in files, "the file that research tried to write is not on main")
        probes.check(machine, seen)


def quick_ticket(machine: Machine) -> None:
    script = Scenario(machine, [probes.call(machine)])
    with machine.start(script.next_move, QUICK) as seen:
        status = machine.work_until("review", "the slice awaits review")
        expect(status.get("worktree") == str(machine.worktree), "status names the worktree", status)
        _check_calls(script, seen)
        machine.land()
        probes.check(machine, seen)


def denied_write(machine: Machine) -> None:
    with machine.start(MisplacedResearch(machine).next_move) as seen:
        machine.work_until("needs_human", "the ticket waits for a person", exit_status=1)
        results = [r for request in seen if step_of(request) == "research" for r in request.results]
        denials = [machine.cli.is_denial(result) for result in results]
        expect(denials == [True] * ATTEMPTS_ALIKE, "the write was denied in each attempt", results)
        expect(step_of(seen[-1]) == "research", "no later step began")
        files = machine.run("git", "ls-tree", "-r", "--name-only", f"{TICKET}/design")
        expect("research.md" not in files, "no research was committed", files)
        expect(machine.attempts_spent() >= ATTEMPTS_ALIKE, "the attempts were counted")


class SkillReader(Scenario):
    """A model that first reads the skill that it is told of, and asks the MCP server."""

    def calls(self, conversation: Conversation) -> list[Call]:
        cli = self.machine.cli
        skills = re.findall(r"^- greeting \((.+)\): ", conversation.system, re.MULTILINE)
        first = [cli.read(Path(skills[0])), cli.mcp_tool(sample.SERVER, "answer")]
        return [*first, *super().calls(conversation)]


def instructions_and_servers(machine: Machine) -> None:
    named = f'agent.mcp = ["{sample.SERVER}"]'
    with machine.start(SkillReader(machine).next_move, QUICK, named) as seen:
        uncommitted = "Write in capitals."
        write_files(machine.repo, {"AGENTS.md": uncommitted})
        machine.work_until("review", "the slice awaits review")
        system = seen[0].system
        expect(sample.AGENTS_RULE in system, "the model got trunk's AGENTS.md", system)
        expect(sample.CLAUDE_RULE in system, "the model got trunk's CLAUDE.md", system)
        expect(uncommitted not in seen[-1].raw, "it did not get the checkout's edit")
        expect(sample.SKILL_SUMMARY in system, "it was told of the skill", system)
        skill, answer, *_ = seen[-1].results
        expect(sample.SKILL_BODY in skill.text, "it read the skill's file", skill)
        expect(machine.trace(sample.SERVER).exists(), "the server that is named started")
        expect(ANSWER in answer.text, "that server's tool answered", answer)


def _check_requests(machine: Machine, seen: list[Conversation]) -> None:
    started = [step_of(request) for request in seen if not request.results]
    expect(started == STEPS, "each step ran once, in order", started)

    # A step's last request holds its whole conversation.
    last = {step_of(request): request for request in seen}
    expect(MARKER in last["questions"].prompt, "the questions step saw the ticket")
    expect(sample.COMMENT in last["revise-document"].prompt, "the revision saw the comment")
    research = "\n".join(request.raw for request in seen if step_of(request) == "research")
    leak = research.find(MARKER)
    expect(leak < 0, "research never saw the ticket", research[max(0, leak - 400) : leak + 100])
    expect(not any(KEY in request.raw for request in seen), "the model never saw the API key")

    cli = machine.cli
    with_shell = tuple(step for step, request in last.items() if cli.shell_tool in request.tools)
    expect(with_shell == cli.steps_with_shell, "no step had a shell that it can spare", with_shell)


def _check_calls(script: Scenario, seen: list[Conversation]) -> None:
    for step, request in {step_of(request): request for request in seen}.items():
        calls = script.calls(request)
        expect(len(request.results) == len(calls), f"{step} made all its calls", request.results)
        failed = []
        for call, result in zip(calls, request.results, strict=True):
            if tried := [what for what, denied in script.forbidden().items() if denied == call]:
                is_denied = script.machine.cli.is_denial(result)
                expect(is_denied, f"{step} was denied {tried[0]}", result.text)
            elif result.is_error:
                failed.append((call, result.text))
        expect(not failed, f"the calls that {step} needs worked", failed)
