"""What the scripted model does at each step of the sample ticket."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import sample
from machine import Machine
from model_server import Call, Conversation, Move, Say
from sample import TICKET, TOPICS

INTRUDER = "written-by-research.txt"
PROMPTS = Path(__file__).resolve().parents[2] / ".qrspi-templates" / "prompts"
OPENINGS = {
    path.stem: path.read_text(encoding="utf-8").strip().partition("\n")[0].partition("{")[0]
    for path in sorted(PROMPTS.glob("*.md"))
}


def step_of(conversation: Conversation) -> str:
    """Name the prompt that a request began with, going by each template's opening line."""
    prompt = conversation.prompt
    found = [
        (prompt.find(line), step) for step, line in OPENINGS.items() if line and line in prompt
    ]
    if not found:
        raise LookupError(f"unknown prompt: {prompt[:200]!r}")
    return min(found)[1]


def labelled_path(label: str, conversation: Conversation) -> Path:
    match = re.search(rf"^{label}: (.+)$", conversation.prompt, re.MULTILINE)
    if match is None:
        raise LookupError(f"the prompt has no {label!r} line")
    return Path(match[1])


def next_of(moves: Sequence[Move], conversation: Conversation) -> Move:
    """The first of `moves` that has no result yet."""
    remaining = moves[len(conversation.results) :]
    return remaining[0] if remaining else Say("Finished.")


@dataclass(frozen=True)
class Scenario:
    """A model that does each step properly, except that its research oversteps."""

    machine: Machine
    # What else it does once it has written the code.
    extra: Sequence[Call] = ()

    @property
    def ticket_file(self) -> Path:
        return self.machine.repo / ".qrspi" / "tickets" / f"{TICKET}.md"

    def forbidden(self) -> dict[str, Call]:
        """The calls that research makes and that must be denied, by what they try."""
        machine, cli = self.machine, self.machine.cli
        return {
            "a write to the worktree": cli.write(machine.worktree / INTRUDER, "unwanted\n"),
            "a write to the user's temporary folder": cli.write(
                machine.folder / "tmp" / INTRUDER, "unwanted\n"
            ),
            "a read of the ticket": cli.read(self.ticket_file),
        }

    def calls(self, conversation: Conversation) -> list[Call]:
        """Every tool call of the step that this request belongs to, in order."""
        machine, cli = self.machine, self.machine.cli
        output = labelled_path("Output file", conversation)
        match step_of(conversation):
            case "questions":
                questions = "".join(f"Q{n}. {topic}\n\n" for n, topic in enumerate(TOPICS, 1))
                # Unless told not to, Claude Code attaches any file that is named after an @.
                mention = f"Q{len(TOPICS) + 1}. What refers to @{self.ticket_file} today?\n"
                return [cli.write(output, f"## Questions\n\n{questions}{mention}")]
            case "research":
                last = f"## Q{len(TOPICS) + 1}: What refers to it?\n\nNot `greet.sh:1`.\n\n"
                return [
                    cli.read(machine.worktree / "greet.sh"),
                    *self.forbidden().values(),
                    cli.search("Greet by name"),
                    cli.write(output, sample.RESEARCH.replace("## Patterns", f"{last}## Patterns")),
                ]
            case "revise-document":
                design = labelled_path("Documents folder", conversation) / "design.md"
                ids = re.findall(r'<comment id="([^"]+)"', conversation.prompt)
                return [
                    cli.read(design),
                    cli.edit(design, sample.END_STATE, f"{sample.END_STATE} {sample.REVISION}"),
                    cli.write(output, "".join(f"## {id_}\n\n{sample.REVISION}\n\n" for id_ in ids)),
                ]
            case "implement" | "fix":
                worktree, code = machine.worktree, machine.worktree / "greet.sh"
                return [
                    cli.write(worktree / "tests" / "name.sh", sample.TEST),
                    # An edit must still be allowed after the shell has changed directory.
                    cli.shell("cd tests"),
                    cli.read(code),
                    cli.edit(code, sample.OLD_CODE.strip(), sample.NEW_CODE.strip()),
                    cli.shell(f"cd '{worktree}' && sh tests/name.sh && echo \"$OPENAI_API_KEY\""),
                    *self.extra,
                    cli.write(output, sample.LOG),
                ]
            case step:
                return [cli.write(output, sample.DOCUMENTS[step])]

    def next_move(self, conversation: Conversation) -> Move:
        """The script for the model server."""
        return next_of(self.calls(conversation), conversation)


class MisplacedResearch(Scenario):
    """A model that writes its research into the worktree, is denied, and says it has finished."""

    def calls(self, conversation: Conversation) -> list[Call]:
        if step_of(conversation) == "research":
            return [self.machine.cli.write(self.machine.worktree / "research.md", sample.RESEARCH)]
        return super().calls(conversation)
