//! The folders where a ticket's agents see and edit code, and where its checks run.
//!
//! A [`Worktree`] is like a fresh clone with no `.qrspi/`, so that it shows a step nothing that the
//! step was not given. It has two git folders. Its `entry` in the clone holds qrspi's own index,
//! from which results are taken. Its `agent_repo` is the `.git` that agents and commands use.

mod agent_repo;
mod capture;
mod changes;
mod checkout;
mod entry;
mod filters;
mod gitmodules;
mod ignored;
mod removal;
mod rescue;
mod settings;
mod spare;
mod submodules;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use qrspi_git::{Git, Repo};
use qrspi_io::folders;
use qrspi_model::{Context, Error, Oid, Result, TicketId};

use self::agent_repo::{AgentRepo, ShownRefs};
use self::capture::IndexTree;
pub use self::changes::Changes;
pub use self::checkout::{ignored_dotenv_files, ignored_in_checkout};
use self::entry::Entry;
pub use self::filters::filter_data;
use self::ignored::IgnoredFiles;
use self::rescue::Rescue;
pub use self::rescue::RescuedWork;
pub use self::spare::Spare;
use crate::UnpublishedWork;

/// What follows the ticket and a dot in the name of its worktree for checks.
const CHECKS_EXTENSION: &str = "checks";

/// The message of the commits that qrspi makes up for a worktree.
const COMMIT_MESSAGE: &str = "chore: qrspi workspace";

/// What git shows of the past in a worktree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum History {
    /// Trunk's commits and the tags, as builds need them.
    Real,
    /// Only one commit that stands for trunk. The real ones may hold the ticket, which research
    /// must not see.
    Hidden,
}

/// One of a ticket's two folders of code.
pub struct Worktree<'a> {
    repo: &'a Repo,
    ticket: &'a TicketId,
    path: PathBuf,
    /// Is told the ref or the path at which work that was found here has been saved.
    on_rescue: Rc<dyn Fn(&str) + 'a>,
    shown: Option<ShownRefs>,
    /// What git ignored when the changes were last read.
    ignored: RefCell<Vec<PathBuf>>,
    /// Whether it may have had a folder with nothing to track in it, at that time.
    has_empty_folder: Cell<bool>,
    /// Whether it had nothing that git is blind to, such as a pipe, at that time.
    is_ordinary: Cell<bool>,
    index_tree: RefCell<Option<IndexTree>>,
    /// Whether it is the one for checks, where whatever git ignores is a command's output.
    is_for_checks: bool,
    /// Whether it holds `.qrspi/` too, as trunk does.
    has_documents: bool,
    /// Another folder that it is without.
    hidden_folder: Option<String>,
}

impl<'a> Worktree<'a> {
    /// The worktree of the ticket's agents, which need not exist yet. To change it, the ticket's
    /// lock must be held.
    pub fn new(
        repo: &'a Repo,
        ticket: &'a TicketId,
        on_rescue: impl Fn(&str) + 'a,
    ) -> Result<Self> {
        Ok(Self {
            repo,
            ticket,
            path: repo.worktrees()?.join(ticket.to_string()),
            on_rescue: Rc::new(on_rescue),
            shown: None,
            ignored: RefCell::default(),
            has_empty_folder: Cell::new(true),
            is_ordinary: Cell::new(false),
            index_tree: RefCell::default(),
            is_for_checks: false,
            has_documents: false,
            hidden_folder: None,
        })
    }

    /// The ticket's other worktree, where its checks run. No agent is ever let in there.
    pub fn for_checks(&self) -> Self {
        Self {
            is_for_checks: true,
            ..self.at(self.path.with_added_extension(CHECKS_EXTENSION))
        }
    }

    /// The one for checks, with `.qrspi/` in whatever is checked out there.
    pub fn for_checks_with_documents(&self) -> Self {
        Self {
            has_documents: true,
            ..self.for_checks()
        }
    }

    /// Notes that the checks have ended, which began here on the files of `tree`.
    pub fn end_checks(&self, tree: &Oid) -> Result<()> {
        if !self.path.is_dir() {
            return Ok(());
        }
        self.advance(tree)?;
        self.put_off_rescue()
    }

    fn at(&self, path: PathBuf) -> Self {
        Self {
            path,
            hidden_folder: self.hidden_folder.clone(),
            on_rescue: self.on_rescue.clone(),
            shown: None,
            ignored: RefCell::default(),
            has_empty_folder: Cell::new(true),
            is_ordinary: Cell::new(false),
            index_tree: RefCell::default(),
            ..*self
        }
    }

    /// Where it is, or is to be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether qrspi has made it, and not removed it.
    pub fn exists(&self) -> bool {
        self.entry().exists()
    }

    /// Where its files are, if it has any. That may be where an earlier release, or another
    /// setting, put them.
    pub fn find(&self) -> Option<PathBuf> {
        self.entry().find_worktree()
    }

    /// From now on shows the branch `trunk`, which is at `tip`, as it was when `start` left it.
    pub fn show_history(
        &mut self,
        history: History,
        trunk: &str,
        tip: &Oid,
        start: &Oid,
    ) -> Result<()> {
        // A conflict's start is a tree, which has no history and is already on trunk's tip.
        let fork = self.repo.objects().merge_base(start, tip).ok().flatten();
        let fork = fork.as_ref().unwrap_or(tip);
        let mut tags = Arc::default();
        let mut parent = None;
        if history == History::Real {
            tags = self.repo.tags(tip)?;
            parent = Some(fork);
        }
        self.shown = Some(ShownRefs {
            trunk_name: trunk.to_owned(),
            trunk: self.commit_files(fork, parent)?,
            tags,
        });
        Ok(())
    }

    /// Makes it hold the code of `commit`, but for its submodules. Anything unpublished that was in
    /// it is saved first.
    pub fn check_out(&self, commit: &Oid) -> Result<()> {
        let head = self.commit_on_trunk(commit)?;
        if !self.exists() {
            self.take_spare(&head)?;
        }
        match self.find() {
            Some(place) if place != self.path => self.at(place).remove()?,
            Some(_) if self.entry().removal_started_at().is_some() => {
                self.remove().or_else(|_| self.rescue().whole_worktree())?;
            }
            Some(_) => self.rescue_unpublished()?,
            None => {}
        }
        if self.find().is_none() {
            return self.create(&head);
        }
        self.switch(&head)?;
        if self.is_for_checks {
            self.remove_outputs()?;
        }
        Ok(())
    }

    /// Fills in the submodules of the commit that has just been checked out.
    pub fn fill_submodules(&self) -> Result<()> {
        if !self.path.join(".gitmodules").is_file() {
            return Ok(());
        }
        submodules::fill(self.repo, &self.head()?, &self.path)
    }

    fn create(&self, head: &Oid) -> Result<()> {
        if gitmodules::has_entries(&self.path) {
            if !self.agent_repo().borrows_from_clone() {
                let cure =
                    "move it elsewhere (`git worktree move`, if it is a worktree), and run again";
                return Err(
                    Error::failed(format!("{} is in the way", self.path.display()))
                        .because("qrspi did not make it, and will not touch it")
                        .hint(cure),
                );
            }
            // Its clone has been deleted and made again in the same place.
            self.rescue().whole_worktree()?;
        }
        self.ignored.take();
        self.entry().add(head)?;
        // A filter may look for its key in `.git`.
        self.renew_agent_repo(head)?;
        let git = self.git()?;
        if let Err(error) = git.run(&["read-tree", "--reset", "-u", head.as_str()]) {
            // Half a checkout would be taken for somebody's work.
            let _ = folders::remove(&self.path);
            return Err(error.while_doing(format!("can't check out the code of {}", self.ticket)));
        }
        self.note_index(head)?;
        self.renew_agent_repo(head)
    }

    /// Makes it hold the code of `tree` as its `HEAD`. Nothing may have run since its files were
    /// captured or restored.
    pub fn advance(&self, tree: &Oid) -> Result<()> {
        self.switch(&self.commit_on_trunk(tree)?)
    }

    /// Puts its files back as they were when `captured`, and saves whatever has been written since.
    /// `HEAD` stays, so that `git diff` still shows the work.
    pub fn restore(&self, captured: &Oid) -> Result<()> {
        let head = self.head()?;
        self.rescue_changes_from(captured)?;
        if !self.path.is_dir() {
            self.create(&head)?;
            self.fill_submodules()?;
        }
        self.write_files(captured)
    }

    /// Makes its files those of `tree`, with `HEAD` as it is. Nothing may have run since they were
    /// captured.
    pub fn write_files(&self, tree: &Oid) -> Result<()> {
        let git = self.git()?;
        let current = self.index_tree()?;
        let changed = self.repo.objects().changed_paths(&current, tree)?;
        if changed.is_empty() {
            return Ok(());
        }
        if !self.is_for_checks {
            let at_risk = ignored::endangered_by(&changed, &self.ignored.borrow());
            self.rescue_ignored(&at_risk)?;
        }
        let needs_cleaning = self.may_need_cleaning(&changed);
        let write = || {
            // Given both trees, git looks only at the files that differ.
            git.run(&[
                "read-tree",
                "--reset",
                "-u",
                current.as_str(),
                tree.as_str(),
            ])?;
            if needs_cleaning {
                // The second `--force` takes the submodules that the tree no longer has.
                git.run(&["clean", "--quiet", "--force", "--force", "-d"])?;
            }
            Ok::<_, Error>(())
        };
        if write().is_err() {
            folders::make_writable(&self.path);
            write()?;
        }
        self.note_index(tree)
    }

    /// Whether writing the `changed` paths may leave something that git neither tracks nor ignores.
    fn may_need_cleaning(&self, changed: &[String]) -> bool {
        let changes_rules = |path: &String| path.ends_with(".gitignore") || path == ".gitmodules";
        self.has_empty_folder.get()
            || self.path.join(".gitmodules").exists()
            || changed.iter().any(changes_rules)
    }

    /// Has the agent's git show the code of `tree` as staged, as a hook expects of a commit that is
    /// about to be made.
    pub fn stage(&self, tree: &Oid) -> Result<()> {
        self.rescue_stash()?;
        self.renew_agent_repo(&self.head()?)?;
        let code = self.files_of(tree)?;
        self.hold(&code)?;
        let index = self.agent_repo().index();
        let git = self.git()?.with_var("GIT_INDEX_FILE", index);
        git.run(&["read-tree", "--reset", code.as_str()])?;
        Ok(())
    }

    /// Calls `run_hook` while `.git` has what a hook finds in the clone: the hooks, which git looks
    /// for in `hooks_folder`, and the clone's own settings but for each that `is_secret`.
    pub fn with_clones_hooks<T>(
        &self,
        hooks_folder: &Path,
        is_secret: impl Fn(&str, &str) -> bool,
        run_hook: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let agent_repo = self.agent_repo();
        if !agent_repo.exists() {
            self.renew_agent_repo(&self.head()?)?;
        }
        let mut settings = settings::for_hooks(self.repo, hooks_folder);
        settings.retain(|(key, value)| !is_secret(key, value));
        agent_repo.with_hooks(&settings, run_hook)
    }

    fn switch(&self, head: &Oid) -> Result<()> {
        self.write_files(head)?;
        self.entry().set_head(head)?;
        // An agent may have made this folder, and the repository may ignore it.
        let documents = self.path.join(".qrspi");
        if !self.has_documents && documents.symlink_metadata().is_ok() {
            self.rescue_ignored(&[".qrspi".into()])?;
            folders::remove(&documents)
                .context(format_args!("can't remove {}", documents.display()))?;
        }
        self.rescue_stash()?;
        self.renew_agent_repo(head)
    }

    /// Deletes what earlier commands have left, but for build caches.
    fn remove_outputs(&self) -> Result<()> {
        // Git lists no empty folder among the changes.
        if self.has_empty_folder.get() {
            self.git()?.run(&["clean", "--quiet", "--force", "-d"])?;
        }
        if self.outputs_among(&self.ignored.borrow()).is_empty() {
            return Ok(());
        }
        // The list is from before the switch, which may have put a file in an output's place.
        self.remove_files(&self.outputs_among(&self.changes()?.ignored))?;
        // That may have emptied a folder.
        self.git()?
            .run(&["clean", "--quiet", "--force", "-d"])
            .map(drop)
    }

    /// Those of the `ignored` paths that are no build cache.
    fn outputs_among(&self, ignored: &[PathBuf]) -> Vec<PathBuf> {
        let is_output = |path: &&PathBuf| !ignored::is_build_cache(&self.path.join(path));
        ignored.iter().filter(is_output).cloned().collect()
    }

    fn remove_files(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths.iter().map(|path| self.path.join(path)) {
            folders::remove(&path).context(format_args!("can't remove {}", path.display()))?;
        }
        Ok(())
    }

    fn head(&self) -> Result<Oid> {
        self.entry().head()
    }

    fn commit_on_trunk(&self, tree: &Oid) -> Result<Oid> {
        let trunk = self.shown.as_ref().map(|shown| &shown.trunk);
        let commit = self.commit_files(tree, trunk)?;
        self.hold(&commit)?;
        Ok(commit)
    }

    fn hold(&self, object: &Oid) -> Result<()> {
        let work = UnpublishedWork {
            repo: self.repo,
            ticket: self.ticket,
        };
        work.hold(object)
    }

    /// A commit on `parent` with the [files of](Self::files_of) `tree`. It is `parent` itself if that
    /// has just those.
    fn commit_files(&self, tree: &Oid, parent: Option<&Oid>) -> Result<Oid> {
        let objects = self.repo.objects();
        let code = self.files_of(tree)?;
        match parent {
            Some(parent) if objects.tree(parent)? == code => Ok(parent.clone()),
            _ => objects.record(&code, parent.cloned().as_slice(), COMMIT_MESSAGE),
        }
    }

    /// The tree of the files that it holds when `tree` is checked out.
    pub fn files_of(&self, tree: &Oid) -> Result<Oid> {
        let objects = self.repo.objects();
        if self.has_documents {
            return objects.tree(tree);
        }
        let folders = self.hidden_folder.as_deref().into_iter().chain([".qrspi"]);
        objects.with_files(Some(tree), folders.map(|folder| (folder, None)))
    }

    /// Leaves `folder` out of whatever is checked out from now on.
    pub fn hide(&mut self, folder: String) {
        self.hidden_folder = Some(folder);
    }

    fn renew_agent_repo(&self, head: &Oid) -> Result<()> {
        let index = self.entry().index()?;
        let branch = format!("{}/work", self.ticket);
        self.agent_repo()
            .renew(&index, &branch, head, self.shown.as_ref())
    }

    fn git(&self) -> Result<Git> {
        self.entry().git()
    }

    fn entry(&self) -> Entry<'_> {
        Entry {
            repo: self.repo,
            worktree: &self.path,
        }
    }

    fn agent_repo(&self) -> AgentRepo<'_> {
        AgentRepo {
            repo: self.repo,
            path: self.path.join(".git"),
        }
    }

    fn ignored_files(&self) -> Result<IgnoredFiles<'_>> {
        Ok(IgnoredFiles::load(&self.path, &self.entry().folder()?))
    }

    fn rescue(&self) -> Rescue<'_> {
        Rescue {
            repo: self.repo,
            ticket: self.ticket,
            worktree: &self.path,
            head: self.head().ok(),
            report: &*self.on_rescue,
        }
    }
}
