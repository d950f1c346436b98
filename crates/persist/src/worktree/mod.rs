//! The folders where a ticket's agents see and edit code, and where its checks run.
//!
//! A [`Worktree`] is like a fresh clone with no `.qrspi/`, so that it shows a step nothing that the step was not given.
//! Results are taken from its files, whatever the agent did with git.

mod agent_repo;
mod changes;
mod entry;
mod filters;
mod ignored;
mod rescue;
mod submodules;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use qrspi_git::Repo;
use qrspi_io::folders;
use qrspi_model::{Context, Error, Oid, Result, TicketId};

use self::agent_repo::AgentRepo;
pub use self::changes::Changes;
pub use self::filters::filter_data;

/// The message of the commits that qrspi makes up for a worktree.
const COMMIT_MESSAGE: &str = "chore: qrspi workspace";

/// What git shows of the past in a worktree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum History {
    /// Trunk's commits and the tags, as builds need them.
    Real,
    /// Only one commit that stands for trunk. The real ones may hold the ticket, which research must not see.
    Hidden,
}

/// One of a ticket's two folders of code.
pub struct Worktree<'a> {
    repo: &'a Repo,
    ticket: &'a TicketId,
    path: PathBuf,
    /// Is told the ref or the path at which work that was found here has been saved.
    on_rescue: Rc<dyn Fn(&str) + 'a>,
    /// The commit that stands for trunk.
    trunk: Option<Oid>,
    /// The branches and tags to show.
    refs: BTreeMap<String, Oid>,
    /// What git ignored at the last look.
    ignored: RefCell<Vec<String>>,
    /// Whether it is the one for checks, where whatever git ignores is a command's output.
    is_for_checks: bool,
}

impl<'a> Worktree<'a> {
    /// The worktree of the ticket's agents, which need not exist yet. To change it, the ticket's lock must be held.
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
            trunk: None,
            refs: BTreeMap::new(),
            ignored: RefCell::default(),
            is_for_checks: false,
        })
    }

    /// The ticket's other worktree, where its checks run. No agent is ever let in there.
    pub fn for_checks(&self) -> Self {
        Self {
            is_for_checks: true,
            ..self.at(self.path.with_extension("checks"))
        }
    }

    fn at(&self, path: PathBuf) -> Self {
        let on_rescue = self.on_rescue.clone();
        Self {
            path,
            on_rescue,
            trunk: None,
            refs: BTreeMap::new(),
            ignored: RefCell::default(),
            ..*self
        }
    }

    /// Where it is, or is to be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether qrspi has made it, and not removed it.
    pub fn exists(&self) -> bool {
        self.find_entry().is_some()
    }

    /// From now on shows the branch `trunk`, which is at `tip`, as it was when `start` left it.
    pub fn show_history(
        &mut self,
        history: History,
        trunk: &str,
        tip: &Oid,
        start: &Oid,
    ) -> Result<()> {
        let objects = self.repo.objects();
        // A conflict's start is a tree, which has no history and is already on trunk's tip.
        let fork = objects
            .merge_base(start, tip)
            .ok()
            .flatten()
            .unwrap_or_else(|| tip.clone());
        self.refs.clear();
        if history == History::Real {
            self.refs.extend(
                self.repo
                    .tags(tip)?
                    .into_iter()
                    .map(|(name, tag)| (format!("refs/tags/{name}"), tag)),
            );
        }
        let shown =
            self.commit_without_documents(&fork, Some(&fork).filter(|_| history == History::Real))?;
        for folder in ["heads", "remotes/origin"] {
            self.refs
                .insert(format!("refs/{folder}/{trunk}"), shown.clone());
        }
        self.trunk = Some(shown);
        Ok(())
    }

    /// Makes it hold the code of `commit`, but for its submodules. Anything unpublished that was in it is saved first.
    pub fn check_out(&self, commit: &Oid) -> Result<()> {
        match self.find() {
            Some(place) if place == self.path => self.rescue()?,
            Some(place) => self.at(place).remove()?,
            None => {}
        }
        let head = self.commit_without_documents(commit, self.trunk.as_ref())?;
        if self.find().is_none() {
            return self.create(&head);
        }
        self.switch(&head)?;
        if self.is_for_checks {
            self.remove_outputs()
        } else {
            Ok(())
        }
    }

    /// Fills in the submodules of the commit that has just been checked out.
    pub fn fill_submodules(&self) -> Result<()> {
        if !self.path.join(".gitmodules").is_file() {
            return Ok(());
        }
        submodules::fill(self.repo, &self.head()?, &self.path)
    }

    fn create(&self, head: &Oid) -> Result<()> {
        if fs::read_dir(&self.path).is_ok_and(|mut entries| entries.next().is_some()) {
            // Its clone has been deleted and made again in the same place.
            if !self.agent_repo().borrows_from_clone() {
                return Err(Error::failed(format!("{} is in the way", self.path.display()))
                    .because("qrspi did not make it, and will not touch it")
                    .hint("move it elsewhere (`git worktree move`, if it is a worktree), and run again"));
            }
            self.set_aside()?;
        }
        self.ignored.take();
        self.add_entry(head)?;
        // A filter may look for its key in `.git`.
        self.agent_repo().renew(&self.entry()?, head)?;
        if let Err(error) = self
            .git()?
            .run(&["read-tree", "--reset", "-u", head.as_str()])
        {
            // Half a checkout would be taken for somebody's work.
            let _ = folders::remove(&self.path);
            return Err(error.while_doing(format!("can't check out the code of {}", self.ticket)));
        }
        self.agent_repo().renew(&self.entry()?, head)
    }

    /// What is in it that was not checked out or captured. It is the one look at every file that the rest goes by.
    pub fn changes(&self) -> Result<Changes> {
        let git = self.git()?;
        if !self.agent_repo().exists() {
            self.agent_repo().renew(&self.entry()?, &self.head()?)?;
        }
        let mut changes = Changes::read(&git, self.repo.git(), &self.path)?;
        changes.drop_untouched(&git, &self.path, &self.entry()?)?;
        changes.add_renames_of_case(&git, &self.path)?;
        self.ignored.replace(changes.ignored.clone());
        Ok(changes)
    }

    /// The tree of what is in it, ignored files aside, given its present `changes`.
    pub fn capture(&self, changes: &Changes) -> Result<Oid> {
        let git = self.git()?;
        for (how, paths) in [
            ("--force-remove", &changes.deleted),
            ("--add", &changes.written),
        ] {
            if !paths.is_empty() {
                git.feed(
                    &["update-index", how, "--replace", "-z", "--stdin"],
                    &changes::nul_terminated(paths),
                )?;
            }
        }
        git.oid(&["write-tree"])
    }

    /// [`Worktree::capture`], after a look at its changes.
    pub fn capture_now(&self) -> Result<Oid> {
        self.capture(&self.changes()?)
    }

    /// Makes it hold the code of `tree` as its `HEAD`. Nothing may have run since its files were captured or restored.
    pub fn advance(&self, tree: &Oid) -> Result<()> {
        self.switch(&self.commit_without_documents(tree, self.trunk.as_ref())?)
    }

    /// Puts its files back as they were when `captured`, and saves whatever has been written since. `HEAD` stays, so
    /// that `git diff` still shows the work.
    pub fn restore(&self, captured: &Oid) -> Result<()> {
        let head = self.head()?;
        self.rescue_changes_from(captured)?;
        if !self.path.is_dir() {
            self.create(&head)?;
            self.fill_submodules()?;
        }
        self.write_files(captured)
    }

    /// Makes its files those of `tree`, with `HEAD` as it is. Nothing may have run since they were captured.
    pub fn write_files(&self, tree: &Oid) -> Result<()> {
        let git = self.git()?;
        let changed = self
            .repo
            .objects()
            .changed_paths(&git.oid(&["write-tree"])?, tree)?;
        if changed.is_empty() {
            return Ok(());
        }
        if !self.is_for_checks {
            // Git overwrites an ignored file that is in its way, and `clean` deletes one that is ignored no more.
            let rules_change = changed
                .iter()
                .any(|path| Path::new(path).ends_with(".gitignore"));
            let overlaps =
                |a: &str, b: &str| Path::new(a).starts_with(b) || Path::new(b).starts_with(a);
            let mut at_risk = self.ignored.borrow().clone();
            at_risk.retain(|ignored| {
                rules_change || changed.iter().any(|path| overlaps(path, ignored))
            });
            self.rescue_ignored(&at_risk)?;
        }
        let write = || {
            git.run(&["read-tree", "--reset", "-u", tree.as_str()])?;
            // The second `--force` takes the submodules that the tree no longer has.
            git.run(&["clean", "--quiet", "--force", "--force", "-d"])
                .map(drop)
        };
        write().or_else(|_| {
            folders::make_writable(&self.path);
            write()
        })
    }

    /// Has the agent's git show the code of `tree` as staged, as a hook expects of a commit that is about to be made.
    pub fn stage(&self, tree: &Oid) -> Result<()> {
        self.rescue_stash()?;
        self.agent_repo().renew(&self.entry()?, &self.head()?)?;
        let code = self
            .repo
            .objects()
            .with_files(Some(tree), [(".qrspi", None)])?;
        let git = self
            .git()?
            .with_var("GIT_INDEX_FILE", self.path.join(".git/index"));
        git.run(&["read-tree", "--reset", code.as_str()]).map(drop)
    }

    fn switch(&self, head: &Oid) -> Result<()> {
        self.write_files(head)?;
        self.git()?
            .run(&["update-ref", "--no-deref", "HEAD", head.as_str()])?;
        // An agent may have made one, and the repository may ignore it.
        let documents = self.path.join(".qrspi");
        if documents.symlink_metadata().is_ok() {
            self.rescue_ignored(&[".qrspi".into()])?;
            folders::remove(&documents)
                .context(format_args!("can't remove {}", documents.display()))?;
        }
        self.rescue_stash()?;
        self.agent_repo().renew(&self.entry()?, head)
    }

    /// Deletes what earlier commands have left, but for build caches.
    fn remove_outputs(&self) -> Result<()> {
        // No look at its files shows an empty folder.
        self.git()?.run(&["clean", "--quiet", "--force", "-d"])?;
        // The last look was before the switch, which may have put a tracked file in an output's place.
        let outputs = if self.ignored.borrow().is_empty() {
            Vec::new()
        } else {
            self.changes()?.ignored
        };
        for path in outputs
            .iter()
            .map(|path| self.path.join(path))
            .filter(|path| !ignored::is_build_cache(path))
        {
            folders::remove(&path).context(format_args!("can't remove {}", path.display()))?;
        }
        Ok(())
    }

    /// Deletes it. Anything unpublished that was in it is saved first.
    pub fn remove(&self) -> Result<()> {
        if !self.exists() {
            return Ok(());
        }
        let Some(place) = self.find() else {
            return self.remove_entry();
        };
        let found = self.at(place);
        found.rescue()?;
        if found.path.is_dir() && !self.is_for_checks {
            found.rescue_ignored(&found.ignored.borrow())?;
        }
        folders::remove_large(&found.path)
            .context(format_args!("can't remove {}", found.path.display()))?;
        found.remove_entry()
    }

    fn head(&self) -> Result<Oid> {
        self.git()?.oid(&["rev-parse", "--verify", "HEAD"])
    }

    fn agent_repo(&self) -> AgentRepo<'_> {
        AgentRepo {
            repo: self.repo,
            path: self.path.join(".git"),
            refs: &self.refs,
        }
    }

    /// A commit on `parent` with the code of `tree`, and no `.qrspi/`. It is `parent` itself if that has just that.
    fn commit_without_documents(&self, tree: &Oid, parent: Option<&Oid>) -> Result<Oid> {
        let objects = self.repo.objects();
        let code = objects.with_files(Some(tree), [(".qrspi", None)])?;
        match parent {
            Some(parent) if objects.tree(parent)? == code => Ok(parent.clone()),
            _ => objects.record(&code, &Vec::from_iter(parent.cloned()), COMMIT_MESSAGE),
        }
    }
}
