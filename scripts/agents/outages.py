"""Cases in which the model's service fails, and what that costs the ticket."""

from __future__ import annotations

import json
import time

import sample
from clis import Claude
from expectations import expect
from machine import Machine
from model_server import Conversation, Json, Move, Refuse, Stall
from sample import QUICK, TICKET
from scenario import OPENINGS, labelled_path, next_of


def _expect_wait(machine: Machine, seen: list[Conversation], words: str) -> Json:
    status = machine.work_until("agent_unavailable", "the ticket waits for the agent")
    expect(words in json.dumps(status), f"the status says {words!r}", status)
    expect(machine.attempts_spent() == 0, "no attempt was spent", machine.ledger())
    asked = len(seen)
    machine.work_until("agent_unavailable", "it still waits after a second run")
    expect(0 < asked == len(seen), "only the first run started the agent", len(seen))
    return status


def _cut_short(machine: Machine, refusal: Refuse, words: str, claude_env: dict[str, str]) -> Json:
    """Refuse once the code is edited. Only the saved edit can then bring the ticket to landed."""
    cli = machine.cli

    def script(conversation: Conversation) -> Move:
        if OPENINGS["carry-on"] in conversation.prompt:
            output = labelled_path("Output file", conversation)
            return next_of([cli.write(output, sample.LOG)], conversation)
        code = machine.worktree / "greet.sh"
        edit = cli.edit(code, sample.OLD_CODE.strip(), sample.NEW_CODE.strip())
        return next_of([cli.read(code), edit, refusal], conversation)

    with machine.start(script, QUICK) as seen:
        if isinstance(cli, Claude):
            machine.env |= claude_env
        status = _expect_wait(machine, seen, words)
        machine.run("qrspi", "resume", TICKET)
        machine.work_until("review", "once resumed, the step carries on from its saved edits")
        machine.land()
    return status


def overload(machine: Machine) -> None:
    refusal = Refuse(529, "overloaded_error", "Overloaded")
    # Its ten retries would take three minutes.
    _cut_short(machine, refusal, "service is", {"CLAUDE_CODE_MAX_RETRIES": "1"})


def usage_limit(machine: Machine) -> None:
    ends_at = int(time.time()) + 3600
    # Only a subscription has such a limit. The API key is still set, and must not outrank it.
    subscription = {"CLAUDE_CODE_OAUTH_TOKEN": "dummy-subscription-token"}
    status = _cut_short(machine, machine.cli.usage_limit(ends_at), "usage limit", subscription)
    # Codex leaves out the seconds, so qrspi waits for the next minute.
    expected = ends_at if isinstance(machine.cli, Claude) else ends_at // 60 * 60 + 60
    until = status["causes"][0]["until"]
    expect(until == expected, "the wait was to end with the limit", f"{until}, not {expected}")


def failed_login(machine: Machine) -> None:
    with machine.start(lambda _: machine.cli.failed_login(), QUICK) as seen:
        _expect_wait(machine, seen, "not logged in")


def doctor(machine: Machine) -> None:
    refusals: list[Refuse] = []

    def script(conversation: Conversation) -> Move:
        ready = machine.cli.write(labelled_path("Output file", conversation), "ready\n")
        return next_of([*refusals, ready], conversation)

    with machine.start(script) as seen:
        # A new user has no such file, and under Landlock Claude Code can't make it.
        (machine.home / ".claude.json").unlink(missing_ok=True)
        machine.run("qrspi", "doctor", "--agent")
        expect(len(seen) == 2, "doctor passes, after one run of one call", len(seen))
        refusals.append(machine.cli.failed_login())
        found = machine.run("qrspi", "doctor", "--agent", "--quick", "--json", status=1)
        expect("not logged in" in found, "it fails on a bad login, and says so", found)


def timeout(machine: Machine) -> None:
    def script(conversation: Conversation) -> Move:
        return next_of([machine.cli.read(machine.worktree / "greet.sh"), Stall()], conversation)

    with machine.start(script, QUICK, 'agent.timeout = "15s"', "max_attempts = 1") as seen:
        status = machine.work_until("needs_human", "the ticket waits for a person", exit_status=1)
        expect(bool(seen and seen[-1].results), "the model answered once before it stalled")
        expect("time limit" in status["detail"], "the status says that it timed out", status)
        spend = status["spend"]
        expect(spend["tokens"] > 0 and spend["usd"] > 0, "the run was charged", spend)
