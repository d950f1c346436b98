//! Where an agent works: folders that hold what its task is given, and nothing else.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use qrspi_agent::instructions::{self, TrunkFiles};
use qrspi_git::Objects;
use qrspi_io::folders::Scratch;
use qrspi_io::text;
use qrspi_model::{
    Agent, AgentRun, CodeAccess, Context, Event, Job, Oid, Result, Settings, Spend, TicketId,
};
use qrspi_persist::{History, Worktree};

use crate::Engine;

/// No skill has its files deeper than this, unless a link leads in a circle.
const MAX_FOLDER_DEPTH: usize = 10;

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
}

pub(crate) struct Workspace<'a> {
    _scratch: Scratch,
    pub engine: &'a Engine,
    pub ticket: &'a TicketId,
    pub code: CodeAccess,
    /// The agent's working directory.
    pub dir: PathBuf,
    /// The folder that holds `output` and `artifacts`.
    pub exchange: PathBuf,
    pub output: PathBuf,
    pub artifacts: Option<PathBuf>,
    /// The output and the artifacts, by their paths in `exchange`, each with what it held at the start.
    pub editable_files: Vec<(PathBuf, Vec<u8>)>,
    /// The folder with trunk's instructions and skills, if it has any.
    instructions: Option<PathBuf>,
    pub worktree: Worktree<'a>,
    /// The worktree's files as an agent that changes code finds them.
    pub baseline: Option<Oid>,
}

impl Engine {
    /// Sets up a workspace for an agent of `ticket`, which lands on the branch `trunk`.
    pub(crate) fn workspace<'a>(
        &'a self,
        ticket: &'a TicketId,
        trunk: &str,
        spec: WorkspaceSpec<'_>,
    ) -> Result<Workspace<'a>> {
        let tip = self.repo.trunk_tip(&self.repo.refs()?, trunk)?;
        let mut worktree = self.worktree(ticket)?;
        if let Some(start) = spec.start.filter(|_| spec.code != CodeAccess::None) {
            let history = if spec.code == CodeAccess::Write {
                History::Real
            } else {
                History::Hidden
            };
            worktree.show_history(history, trunk, &tip, start)?;
            worktree.check_out(start)?;
            worktree.fill_submodules()?;
        }
        let mut workspace = self.furnish(ticket, worktree, spec)?;
        let folder = workspace.exchange.with_file_name("repository");
        if instructions::export(
            &Commit {
                objects: self.repo.objects(),
                id: &tip,
            },
            &folder,
        )? {
            workspace.instructions = Some(folder);
        }
        Ok(workspace)
    }

    /// Checks out `tree` where the checks of `ticket` run. Its submodules are still to be filled in.
    pub(crate) fn checks_workspace<'a>(
        &'a self,
        ticket: &'a TicketId,
        trunk: &str,
        tree: &Oid,
    ) -> Result<Workspace<'a>> {
        let tip = self.repo.trunk_tip(&self.repo.refs()?, trunk)?;
        let mut worktree = self.worktree(ticket)?.for_checks();
        worktree.show_history(History::Real, trunk, &tip, tree)?;
        worktree.check_out(tree)?;
        self.furnish(
            ticket,
            worktree,
            WorkspaceSpec::new(CodeAccess::Write, Some(tree), "unused"),
        )
    }

    /// Makes the temporary folders that go with `worktree`.
    fn furnish<'a>(
        &'a self,
        ticket: &'a TicketId,
        worktree: Worktree<'a>,
        spec: WorkspaceSpec<'_>,
    ) -> Result<Workspace<'a>> {
        let scratch = Scratch::new_in(self.env.temp_dir())?;
        let exchange = scratch.path().join("out");
        let empty = scratch.path().join("work");
        let has_artifacts = !spec.artifacts.is_empty();
        let artifacts = spec
            .artifacts
            .into_iter()
            .map(|(name, content)| (Path::new("artifacts").join(name), content));
        let mut editable_files = Vec::from_iter(artifacts);
        let write = || {
            fs::create_dir(&exchange)?;
            for (name, content) in &editable_files {
                let path = exchange.join(name);
                fs::create_dir_all(path.parent().unwrap_or(&exchange))?;
                fs::write(path, content)?;
            }
            fs::create_dir(&empty)
        };
        write().context(format_args!("can't write in {}", scratch.path().display()))?;
        editable_files.push((spec.output.into(), Vec::new()));

        Ok(Workspace {
            _scratch: scratch,
            engine: self,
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

    /// The worktree of a ticket's agents. The user is told of any work that is found there and saved.
    pub(crate) fn worktree<'a>(&'a self, ticket: &'a TicketId) -> Result<Worktree<'a>> {
        Worktree::new(&self.repo, ticket, move |place| {
            self.warn(
                Some(ticket),
                format!("the worktree held unpublished work, which is saved at {place}"),
            );
        })
    }

    /// Deletes a ticket's worktrees, saving what they hold. One that can't be deleted holds nothing up.
    pub(crate) fn remove_worktrees(&self, ticket: &TicketId) {
        let Ok(worktree) = self.worktree(ticket) else {
            return;
        };
        for error in [worktree.for_checks(), worktree]
            .iter()
            .filter_map(|worktree| worktree.remove().err())
        {
            self.warn(
                Some(ticket),
                format!("{error}; `qrspi cleanup` tries again"),
            );
        }
    }

    /// The agent that `settings` name, and those settings with the config's filled in.
    pub(crate) fn agent(&self, settings: &Settings) -> (&dyn Agent, Settings) {
        let settings = settings.clone().over(&self.config.agent_settings());
        (
            &*self.agents[&settings.agent.unwrap_or(self.config.agent.kind())],
            settings,
        )
    }

    /// Fails if the agent that `settings` name can't be run as the config wants.
    pub(crate) fn check_agent(&self, settings: &Settings) -> Result<()> {
        self.agent(settings).0.check()?;
        self.repo.worktrees()?;
        self.launcher.sandbox().map(drop)
    }

    /// Uncounts a run in which the agent could do nothing.
    pub(crate) fn take_back_run(&self) {
        let mut spend = self.run_spend_mut();
        spend.runs = spend.runs.saturating_sub(1);
    }

    pub(crate) fn running(&self, ticket: &TicketId, detail: String) {
        (self.events)(Event::Running {
            ticket: ticket.clone(),
            detail,
        });
    }

    pub(crate) fn activity(&self, ticket: &TicketId, detail: &str) {
        (self.events)(Event::Activity {
            ticket: ticket.clone(),
            detail: self.secrets().redact(detail),
        });
    }
}

impl Workspace<'_> {
    /// Runs the agent here, once. Gives how that went, with its whole cost, and its transcript.
    pub fn run(
        &self,
        step: &str,
        slice: Option<u32>,
        prompt: &str,
        settings: &Settings,
        budget_usd: f64,
    ) -> Result<(AgentRun, PathBuf)> {
        let engine = self.engine;
        let ticket = self.ticket;
        let name = slice.map_or_else(|| step.to_owned(), |slice| format!("{step}-{slice}"));
        let transcript = engine.repo.state().next_transcript(ticket, &name)?;
        fs::write(transcript.with_extension("prompt.md"), prompt)
            .context("can't save the prompt")?;
        let charge = |spend| *engine.run_spend_mut() += spend;
        // Counted first, so that tickets running side by side can't all take the last run.
        charge(Spend {
            runs: 1,
            ..Spend::default()
        });

        let (agent, settings) = engine.agent(settings);
        let started = Instant::now();
        let job = Job {
            ticket,
            step,
            slice,
            prompt,
            code: self.code,
            dir: &self.dir,
            exchange: &self.exchange,
            output: &self.output,
            artifacts: self.artifacts.as_deref(),
            instructions: self.instructions.as_deref(),
            command_timeout: engine.config.command_timeout(),
            budget_usd,
            transcript: &transcript,
            model: settings.model.as_deref(),
            timeout: Duration::from_secs(settings.timeout_seconds.unwrap_or(u64::MAX)),
            cancel: &engine.cancel,
            activity: &|detail| engine.activity(ticket, detail),
        };
        let mut run = engine.untrusted(ticket, || agent.run(&job))?;
        run.spend = Spend {
            runs: 0,
            seconds: started.elapsed().as_secs(),
            ..run.spend
        };
        charge(run.spend);
        Ok((run, transcript))
    }

    /// The file that the agent was to write, or else what is wrong with it.
    pub fn written(&self) -> Result<Vec<u8>, String> {
        read_plain_file(&self.output)
    }

    /// That file as text, without secrets, if it has any words in it.
    pub fn reply(&self) -> Result<String, String> {
        let reply = text::decode(&self.written()?)
            .map_err(|why| format!("the reply can't be read: {why}"))?;
        if reply.trim().is_empty() {
            Err("the reply is empty".into())
        } else {
            Ok(self.engine.secrets().redact(reply.trim()))
        }
    }

    /// Where one of the files that it could edit in place is.
    pub fn artifact_path(&self, name: &str) -> PathBuf {
        self.exchange.join("artifacts").join(name)
    }

    /// One of the files that it could edit in place.
    pub fn artifact(&self, name: &str) -> Result<Vec<u8>, String> {
        read_plain_file(&self.artifact_path(name))
    }
}

/// A link could point at anything that the user can read, and what is read here gets published.
pub(crate) fn read_plain_file(path: &Path) -> Result<Vec<u8>, String> {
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

/// The files of one commit.
struct Commit<'a> {
    objects: Objects<'a>,
    id: &'a Oid,
}

impl Commit<'_> {
    /// A link to a ticket would hand that to a step which is not given it.
    fn real_path(&self, path: &str) -> Option<String> {
        self.objects
            .follow_links(self.id, path)
            .ok()?
            .filter(|real| !qrspi_agent::protected::is_qrspis_own(real))
    }
}

impl TrunkFiles for Commit<'_> {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.objects.file(self.id, &self.real_path(path)?).ok()?
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        let mut pending = vec![folder.to_owned()];
        while let Some(path) = pending.pop() {
            let Some(real) = self
                .real_path(&path)
                .filter(|_| path.matches('/').count() < MAX_FOLDER_DEPTH)
            else {
                continue;
            };
            let mut names = self.objects.names_in(self.id, &real).unwrap_or_default();
            if names.is_empty() && path != folder {
                files.push(path.clone());
            }
            // Git itself would refuse to check out such a name.
            names.retain(|name| name != ".." && !name.contains('/'));
            pending.extend(names.iter().rev().map(|name| format!("{path}/{name}")));
        }
        files
    }
}
