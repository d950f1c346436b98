"""The sample user's files, their project and its ticket, and the documents that it leads to."""

from __future__ import annotations

import sys
from pathlib import Path

TICKET = "T-1"
MARKER = "heliotrope-7741"
TITLE = f"Greet by name ({MARKER})"
BODY = f"`sh greet.sh Ada` should print `Hello, Ada`. Reference: {MARKER}."
QUICK = 'pipeline = "quick"'
COMMENT = "What happens when the name is empty?"
END_STATE = "The script greets its first argument, or the world."
REVISION = "An empty name counts as no name."

OLD_CODE = 'echo "Hello, world"\n'
NEW_CODE = 'echo "Hello, ${1:-world}"\n'
TEST = 'test "$(sh greet.sh Ada)" = "Hello, Ada"\n'

TOPICS = [
    "What does the script print?",
    "How does it treat its arguments?",
    "Which shell features does it use?",
    "What is its exit status?",
    "Where does its output go?",
    "Which other programs does it call?",
    "What does it read from the environment?",
    "How is it tested?",
]
RESEARCH = (
    "".join(
        f"## Q{number}: {topic}\n\nThe script is one fixed `echo` (`greet.sh:1`).\n\n"
        for number, topic in enumerate(TOPICS, 1)
    )
    + "## Patterns\n\n- Plain POSIX shell (`greet.sh:1`).\n"
)
DESIGN = f"""\
## Current State

The greeting is fixed (`greet.sh:1`).

## Desired End State

{END_STATE}

## Decisions

Use a default in the parameter expansion.

## Risks

A caller that already passes an argument sees a new greeting.

## Open Questions

None.
"""
SLICE = "## Slice 1: Greet the first argument\n\n"
DOCUMENTS = {
    "design": DESIGN,
    "structure": f"## Contracts\n\n`sh greet.sh [NAME]`\n\n{SLICE}`greet.sh` greets by name.\n",
    "plan": (
        f"{SLICE}1. `greet.sh`: print the argument.\n2. `tests/name.sh`: test it.\n\n"
        "Done when: `sh tests/name.sh`\n"
    ),
    "worktree": f"{SLICE}Load `greet.sh`. Do step 1, then step 2.\n",
    "pr": (
        "## Summary\n\nThe script greets by name.\n\n"
        "## Acceptance Criteria\n\n- Met: it greets Ada.\n\n"
        "## Testing\n\n`sh tests/name.sh`\n\n"
        "## Risks\n\nArguments are no longer ignored.\n"
    ),
}
LOG = "## Done\n\nIt greets by name.\n\n## Deviations\n\nNone.\n\n## Notes\n\nNone.\n"

AGENTS_RULE = "Quote every expansion."
CLAUDE_RULE = "Keep to POSIX shell."
SKILL_SUMMARY = "How this project words a greeting."
SKILL_BODY = "A comma follows the first word."
PROJECT_FILES = {
    "greet.sh": OLD_CODE,
    "check.sh": "sh greet.sh | grep Hello\n",
    ".gitignore": ".env\n",
    ".env": "DATABASE_PASSWORD=dummy-database-password\n",
    "AGENTS.md": f"{AGENTS_RULE}\n",
    "CLAUDE.md": f"{CLAUDE_RULE}\n",
    ".agents/skills/greeting/SKILL.md": (
        f"---\nname: greeting\ndescription: {SKILL_SUMMARY}\n---\n\n{SKILL_BODY}\n"
    ),
}

# The user has both of these MCP servers. Only the first is ever named in qrspi's config.
SERVER, OTHER_SERVER = "wanted", "unwanted"
HOME_FILES = {
    ".gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n",
    ".bashrc": "# Nothing yet.\n",
    ".aws/credentials": "[default]\naws_secret_access_key = dummy-cloud-secret\n",
    ".npmrc": "//registry.example.com/:_authToken=dummy-registry-token\n",
    "other-project/main.sh": "true\n",
    "mcp_server.py": Path(__file__).with_name("mcp_server.py").read_text(encoding="utf-8"),
}


def server_command(home: Path, trace: Path) -> list[str]:
    return [sys.executable, str(home / "mcp_server.py"), str(trace)]
