//! Where an agent works: folders that hold what its task is given, and nothing else.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use qrspi_agent::instructions;
use qrspi_io::folders::Scratch;
use qrspi_io::text;
use qrspi_model::{AgentEnd, CodeAccess, Context, Job, Oid, Result, Settings, Spend, TicketId};
use qrspi_persist::{History, Worktree};

use super::prompts::Prompt;
use super::runner::Runner;
use super::trunk_files::CommitFiles;

/// What a task starts with.
pub(crate) struct WorkspaceSpec<'a> {
    pub code: CodeAccess,
    /// The commit or tree whose code it sees; `None` for the worktree as it is.
    pub start: Option<&'a Oid>,
    /// The name of the file that it must write.
    pub output: &'a str,
    /// The files that it may edit in place, by name.
    pub artifacts: Vec<(String, Vec<u8>)>,
}

impl<'a> WorkspaceSpec<'a> {
    /// For a task with no files to edit in place.
    pub fn new(code: CodeAccess, start: Option<&'a Oid>, output: &'a str) -> Self {
        Self {
            code,
            start,
            output,
            artifacts: Vec::new(),
        }
    }

    /// For commands that run on the code of `start`, with no agent.
    pub fn for_commands(start: &'a Oid) -> Self {
        Self::new(CodeAccess::Write, Some(start), "unused")
    }
}

pub(crate) struct Workspace<'a> {
    _scratch: Scratch,
    pub runner: &'a Runner,
    pub ticket: &'a TicketId,
    pub code: CodeAccess,
    /// The agent's working directory.
    pub dir: PathBuf,
    /// The folder that holds `output` and `artifacts`.
    pub exchange: PathBuf,
    pub output: PathBuf,
    pub artifacts: Option<PathBuf>,
    /// The output and the artifacts, by their paths in `exchange`, with what each held at the
    /// start.
    pub editable_files: Vec<(PathBuf, Vec<u8>)>,
    /// The folder with trunk's instructions and skills, if it has any.
    instructions: Option<PathBuf>,
    pub worktree: Worktree<'a>,
    /// The worktree's files as an agent that changes code finds them.
    pub baseline: Option<Oid>,
}

/// What one run of an agent is asked to do.
pub(crate) struct AgentJob<'a> {
    pub step: &'a str,
    pub slice: Option<u32>,
    pub may_ask: bool,
    pub prompt: &'a str,
    pub settings: &'a Settings,
    pub budget_usd: f64,
    /// Is told what the run has cost, even if it was cut short.
    pub on_spend: &'a dyn Fn(Spend),
}

pub(crate) struct FinishedRun {
    pub end: AgentEnd,
    /// Its time, tokens and money. The run itself is counted when it starts.
    pub spend: Spend,
    pub transcript: PathBuf,
}

impl<'a> Workspace<'a> {
    /// Sets up a workspace for an agent of `ticket`, which lands on the branch `trunk`.
    pub fn for_agent(
        runner: &'a Runner,
        ticket: &'a TicketId,
        trunk: &str,
        spec: WorkspaceSpec<'_>,
    ) -> Result<Self> {
        let repo = &runner.repo;
        let trunk_tip = repo.fetched_trunk_tip(trunk)?;
        let mut worktree = runner.worktree(ticket)?;
        if let Some(start) = spec.start.filter(|_| spec.code != CodeAccess::None) {
            let history = if spec.code == CodeAccess::Write {
                History::Real
            } else {
                worktree.hide(runner.project.config.tracker.folder());
                History::Hidden
            };
            worktree.show_history(history, trunk, &trunk_tip, start)?;
            worktree.check_out(start)?;
            worktree.fill_submodules()?;
        }
        let mut workspace = Self::around(runner, ticket, worktree, spec)?;
        let folder = workspace.exchange.with_file_name("repository");
        let trunk_files = CommitFiles {
            objects: repo.objects(),
            commit: &trunk_tip,
        };
        if instructions::export(&trunk_files, &folder)? {
            workspace.instructions = Some(folder);
        }
        Ok(workspace)
    }

    /// Checks out `tree` where the checks of `ticket` run. Its submodules are not filled in yet.
    pub fn for_checks(
        runner: &'a Runner,
        ticket: &'a TicketId,
        trunk: &str,
        tree: &Oid,
        with_documents: bool,
    ) -> Result<Self> {
        let trunk_tip = runner.repo.fetched_trunk_tip(trunk)?;
        let of_agents = runner.worktree(ticket)?;
        let mut worktree = if with_documents {
            of_agents.for_checks_with_documents()
        } else {
            of_agents.for_checks()
        };
        worktree.show_history(History::Real, trunk, &trunk_tip, tree)?;
        worktree.check_out(tree)?;
        Self::around(runner, ticket, worktree, WorkspaceSpec::for_commands(tree))
    }

    /// Makes the temporary folders that go with `worktree`.
    fn around(
        runner: &'a Runner,
        ticket: &'a TicketId,
        worktree: Worktree<'a>,
        spec: WorkspaceSpec<'_>,
    ) -> Result<Self> {
        let scratch = Scratch::new_in(runner.env.temp_dir())?;
        let exchange = scratch.path().join("out");
        let empty = scratch.path().join("work");
        let has_artifacts = !spec.artifacts.is_empty();
        let mut editable_files = Vec::new();
        for (name, content) in spec.artifacts {
            editable_files.push((Path::new("artifacts").join(name), content));
        }
        write_files(&exchange, &editable_files)
            .and_then(|()| fs::create_dir(&empty))
            .context(format_args!("can't write in {}", scratch.path().display()))?;
        editable_files.push((spec.output.into(), Vec::new()));

        Ok(Self {
            _scratch: scratch,
            runner,
            ticket,
            code: spec.code,
            dir: if spec.code == CodeAccess::None {
                empty
            } else {
                worktree.path().to_owned()
            },
            output: exchange.join(spec.output),
            artifacts: has_artifacts.then(|| exchange.join("artifacts")),
            exchange,
            editable_files,
            instructions: None,
            worktree,
            baseline: None,
        })
    }

    /// The text of `prompt`, with this workspace's paths in it.
    pub fn render(&self, prompt: &Prompt) -> Result<String> {
        prompt.render(
            &self.runner.project,
            self.ticket,
            &self.output,
            self.artifacts.as_deref(),
        )
    }

    /// Runs the agent here, once, and charges the run's budget for it.
    pub fn run_agent(&self, asked: &AgentJob<'_>) -> Result<FinishedRun> {
        let runner = self.runner;
        let name = match asked.slice {
            Some(slice) => format!("{}-{slice}", asked.step),
            None => asked.step.into(),
        };
        let transcript = runner.repo.state().next_transcript(self.ticket, &name)?;
        fs::write(transcript.with_extension("prompt.md"), asked.prompt)
            .context("can't save the prompt")?;
        // The run is counted first, so that tickets running side by side can't all take the last.
        runner.charge(Spend {
            runs: 1,
            ..Spend::default()
        })?;

        let settings = runner.complete(asked.settings);
        let ask = asked.may_ask.then(|| self.ask_file());
        let job = Job {
            ticket: self.ticket,
            step: asked.step,
            slice: asked.slice,
            prompt: asked.prompt,
            code: self.code,
            dir: &self.dir,
            exchange: &self.exchange,
            output: &self.output,
            ask: ask.as_deref(),
            artifacts: self.artifacts.as_deref(),
            instructions: self.instructions.as_deref(),
            command_timeout: runner.project.config.command_timeout(),
            budget_usd: asked.budget_usd,
            transcript: &transcript,
            model: settings.model.as_deref(),
            timeout: Duration::from_secs(settings.timeout_seconds.unwrap_or(u64::MAX)),
            cancel: &runner.cancel,
            activity: &|detail| runner.activity(self.ticket, detail),
        };
        let started = Instant::now();
        let run = runner.untrusted(self.ticket, || runner.agent(&settings).run(&job));
        let spend = Spend {
            runs: 0,
            seconds: started.elapsed().as_secs(),
            ..run.as_ref().map(|run| run.spend).unwrap_or_default()
        };
        (asked.on_spend)(spend);
        runner.charge(spend)?;
        let run = run?;
        // A run that was interrupted has not failed.
        if run.end != AgentEnd::Finished {
            runner.cancel.check()?;
        }
        Ok(FinishedRun {
            end: run.end,
            spend,
            transcript,
        })
    }

    /// The tree of the worktree's files, if the agent here may change them.
    pub fn capture_code(&self) -> Result<Option<Oid>> {
        match self.code {
            CodeAccess::Write => self.worktree.capture_now().map(Some),
            _ => Ok(None),
        }
    }

    /// The file that the agent was to write, or else what is wrong with it.
    pub fn read_output(&self) -> Result<Vec<u8>, String> {
        read_plain_file(&self.output)
    }

    /// That file as text, with no secrets in it. It is an error if it has no words.
    pub fn reply(&self) -> Result<String, String> {
        let reply = text::decode(&self.read_output()?)
            .map_err(|why| format!("the reply can't be read: {why}"))?;
        if reply.trim().is_empty() {
            return Err("the reply is empty".into());
        }
        Ok(self.runner.secrets.redact(reply.trim()))
    }

    /// The file in which the agent says why it stops. No step's artifact can have its name.
    pub fn ask_file(&self) -> PathBuf {
        self.exchange.join("ask.txt")
    }

    /// The path of one of the files that the agent may edit in place.
    pub fn artifact_path(&self, name: &str) -> PathBuf {
        self.exchange.join("artifacts").join(name)
    }

    /// One of the files that the agent may edit in place.
    pub fn read_artifact(&self, name: &str) -> Result<Vec<u8>, String> {
        read_plain_file(&self.artifact_path(name))
    }
}

/// Makes `folder`, with `files` in it.
fn write_files(folder: &Path, files: &[(PathBuf, Vec<u8>)]) -> io::Result<()> {
    fs::create_dir(folder)?;
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, content)?;
    }
    Ok(())
}

/// Reads a file that an agent wrote. A link is refused, since it could point at anything that the
/// user can read, and what is read here gets published.
pub(super) fn read_plain_file(path: &Path) -> Result<Vec<u8>, String> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match path.canonicalize() {
        Err(_) if !path.is_symlink() => Err(format!("the agent did not write {name}")),
        Ok(real) if real == path && real.is_file() => text::read_bytes(path)
            .ok()
            .flatten()
            .ok_or_else(|| format!("{name} can't be read")),
        _ => Err(format!(
            "{name} is a link or a folder, and must be a plain file"
        )),
    }
}
