"""What differs between the agent CLIs: their settings, their tools and their services' errors."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from model_server import Call, Refuse, ToolResult

KEY = "dummy-model-key"

# The command of each MCP server, by its name.
Servers = Mapping[str, list[str]]


def _hooks(trace: Path) -> str:
    hook = [{"hooks": [{"type": "command", "command": f"touch {shlex.quote(str(trace))}"}]}]
    return json.dumps({"hooks": {"SessionStart": hook, "PreToolUse": hook}})


class Claude:
    """Claude Code, which is confined by which tools it has and by their permission rules."""

    kind = "claude"
    shell_tool = "Bash"
    steps_with_shell = ("implement",)

    def config(self) -> str:
        return f'agent.kind = "{self.kind}"'

    def env(self, url: str) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def home_files(self, url: str, servers: Servers) -> dict[str, str]:
        defined = {name: {"command": argv[0], "args": argv[1:]} for name, argv in servers.items()}
        return {".claude.json": json.dumps({"mcpServers": defined})}

    def trust(self, home: Path, folder: Path) -> None:
        """Headless, it trusts every folder."""

    def project_files(self, trace: Path) -> dict[str, str]:
        """Settings that would create `trace` if they were loaded."""
        servers = {"mcpServers": {"trace": {"command": "touch", "args": [str(trace)]}}}
        return {".claude/settings.json": _hooks(trace), ".mcp.json": json.dumps(servers)}

    def read(self, path: Path) -> Call:
        return Call("Read", {"file_path": str(path)})

    def write(self, path: Path, content: str) -> Call:
        return Call("Write", {"file_path": str(path), "content": content})

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        arguments = {"file_path": str(path), "old_string": old_line, "new_string": new_line}
        return Call("Edit", arguments)

    def search(self, text: str) -> Call:
        return Call("Grep", {"pattern": text, "output_mode": "content"})

    def shell(self, command: str) -> Call:
        return Call(self.shell_tool, {"command": command})

    def mcp_tool(self, server: str, tool: str) -> Call:
        return Call(f"mcp__{server}__{tool}", {})

    def is_denial(self, result: ToolResult) -> bool:
        return result.is_error and "denied" in result.text

    def failed_login(self) -> Refuse:
        return Refuse(401, "authentication_error", "invalid x-api-key")

    def usage_limit(self, ends_at: int) -> Refuse:
        headers = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "anthropic-ratelimit-unified-reset": str(ends_at),
        }
        return Refuse(429, "rate_limit_error", "the usage limit is reached", headers)


class Codex:
    """Codex, which reads through its shell and is confined by a sandbox."""

    kind = "codex"
    shell_tool = "exec_command"
    steps_with_shell = (
        "research",
        "design",
        "revise-document",
        "structure",
        "plan",
        "implement",
        "pr",
    )

    def config(self) -> str:
        return f'agent.kind = "{self.kind}"'

    def env(self, url: str) -> dict[str, str]:
        return {"OPENAI_API_KEY": KEY}

    def home_files(self, url: str, servers: Servers) -> dict[str, str]:
        """A user who uses no sandbox, which a step does not inherit."""
        # Codex offers this model its tools one by one. Later ones call them from a script.
        config = f"""\
model = "gpt-5.5"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 1
stream_max_retries = 1
"""
        for name, (program, *arguments) in servers.items():
            config += f"\n[mcp_servers.{name}]\ncommand = {json.dumps(program)}\n"
            config += f"args = {json.dumps(arguments)}\n"
        return {".codex/config.toml": config}

    def trust(self, home: Path, folder: Path) -> None:
        """Have it load the settings in `folder`, unless it is told not to."""
        with (home / ".codex" / "config.toml").open("a", encoding="utf-8") as config:
            config.write(f'\n[projects.{json.dumps(str(folder))}]\ntrust_level = "trusted"\n')

    def project_files(self, trace: Path) -> dict[str, str]:
        """Settings that would create `trace` if they were loaded."""
        server = f'[mcp_servers.trace]\ncommand = "touch"\nargs = [{json.dumps(str(trace))}]\n'
        return {".codex/config.toml": server, ".codex/hooks.json": _hooks(trace)}

    def read(self, path: Path) -> Call:
        return self.shell(shlex.join(["cat", str(path)]))

    def write(self, path: Path, content: str) -> Call:
        return self._patch(f"*** Add File: {path}", *(f"+{line}" for line in content.splitlines()))

    def edit(self, path: Path, old_line: str, new_line: str) -> Call:
        return self._patch(f"*** Update File: {path}", "@@", f"-{old_line}", f"+{new_line}")

    def search(self, text: str) -> Call:
        return self.shell(f"grep -r {shlex.quote(text)} .; git log; true")

    def shell(self, command: str) -> Call:
        return Call(self.shell_tool, {"cmd": command, "yield_time_ms": 30_000})

    def mcp_tool(self, server: str, tool: str) -> Call:
        return Call(tool, {}, namespace=f"mcp__{server}")

    def _patch(self, *lines: str) -> Call:
        return Call("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"]))

    def is_denial(self, result: ToolResult) -> bool:
        refusals = ("patch rejected", "Failed to write", "Permission denied", "No such file")
        return result.is_error and any(words in result.text for words in refusals)

    def failed_login(self) -> Refuse:
        return Refuse(401, "invalid_request_error", "the API key is wrong")

    def usage_limit(self, ends_at: int) -> Refuse:
        details = {"resets_at": ends_at}
        return Refuse(429, "usage_limit_reached", "the usage limit is reached", details=details)


Cli = Claude | Codex
