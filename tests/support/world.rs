//! One repository, its remote if it has one, and the people around it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::Run;

const REVIEWER: &str = "reviewer@example.com";

/// A clone, and everything outside it that a test can reach. Clones of one repository share the
/// rest.
#[derive(Clone)]
pub struct World {
    root: Arc<TempDir>,
    /// Where qrspi runs.
    pub dir: PathBuf,
    /// The path or address of the repository that holds the truth.
    pub origin: String,
    pub trunk: String,
    /// More variables for everything that is run.
    pub env: Vec<(String, String)>,
    /// The variables that make `qrspi review` the reviewer's.
    pub reviewer_env: Vec<(String, String)>,
    /// What the `[forge]` table holds.
    pub forge: String,
    /// The program under test.
    pub qrspi: PathBuf,
    /// The tests' agent.
    pub agent: PathBuf,
    /// Whether that is reached through the Agent Client Protocol.
    pub speaks_acp: bool,
    /// Who runs everything, unless it is whoever runs the tests.
    pub uid: Option<u32>,
}

impl World {
    /// An empty folder, not yet a repository.
    pub fn bare_ground() -> Self {
        let root = tempfile::Builder::new()
            .prefix("qrspi-test-")
            .tempdir()
            .unwrap();
        let path = root.path().canonicalize().unwrap();
        for folder in ["home", "tmp", "prompts", "on", "repo"] {
            fs::create_dir(path.join(folder)).unwrap();
        }
        fs::write(path.join("runs"), "").unwrap();
        fs::write(path.join("slices"), "2").unwrap();
        fs::write(
            path.join("home/.gitconfig"),
            "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n",
        )
        .unwrap();
        let dir = path.join("repo");
        let reviewer_env = vec![("GIT_AUTHOR_EMAIL".into(), REVIEWER.into())];
        let origin = dir.display().to_string();
        Self {
            root: Arc::new(root),
            dir,
            origin,
            trunk: "main".into(),
            env: Vec::new(),
            reviewer_env,
            forge: String::new(),
            qrspi: env!("CARGO_BIN_EXE_qrspi").into(),
            agent: Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/agent.sh"),
            speaks_acp: false,
            uid: None,
        }
    }

    /// A repository with no remote, and the selected ticket T-1.
    pub fn new() -> Self {
        let world = Self::bare_ground();
        world.git("init --quiet");
        world.furnish();
        world
    }

    /// The same, with a bare remote.
    pub fn with_remote() -> Self {
        let mut world = Self::new();
        let origin = world.path("origin.git").display().to_string();
        world.git(&format!("init --quiet --bare {origin}"));
        world.connect(&origin);
        world
    }

    /// With a remote, and tickets that take one step.
    pub fn quick() -> Self {
        let world = Self::with_remote();
        world.configure("pipeline = 'quick'");
        world.share();
        world
    }

    /// Commits all that is in the checkout, and pushes it.
    pub fn share(&self) {
        self.sh("git add --all; git commit --quiet -m Share; git push --quiet");
    }

    /// Gives a new repository its first commit, its config and T-1.
    pub fn furnish(&self) {
        self.write("README.md", "one\ntwo\nthree\n");
        self.ticket("T-1", "");
        self.configure("");
        self.git("add --all");
        self.git("commit --quiet -m Start");
    }

    /// Makes `origin` the remote, and pushes trunk to it.
    pub fn connect(&mut self, origin: &str) {
        self.origin = origin.into();
        self.git(&format!("remote add origin {origin}"));
        self.git(&format!(
            "push --quiet --force --set-upstream origin {}",
            self.trunk
        ));
        self.git(&format!("remote set-head origin {}", self.trunk));
    }

    /// Another clone of the remote, made with `options`.
    pub fn clone_with(&self, options: &str) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("clone-")
            .tempdir_in(self.path(""))
            .unwrap()
            .keep();
        let clone = Self {
            dir,
            ..self.clone()
        };
        clone.git(&format!("clone --quiet {options} {} .", self.origin));
        clone
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    /// The folders that qrspi keeps for this world's clones: worktrees, and those that it has
    /// rescued.
    pub fn worktrees(&self) -> Vec<PathBuf> {
        let list = |folder: PathBuf| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path())
        };
        let mut all: Vec<_> = list(self.path("home/.local/state/qrspi/worktrees"))
            .flat_map(list)
            .collect();
        all.retain(|path| path.is_dir());
        all.sort();
        all
    }

    /// The worktree of T-1's agents.
    #[track_caller]
    pub fn worktree(&self) -> PathBuf {
        self.worktrees()
            .into_iter()
            .find(|path| path.ends_with("T-1"))
            .expect("T-1 has a worktree")
    }

    /// The file at `path` in the one folder of T-1's that was rescued.
    #[track_caller]
    pub fn rescued(&self, path: &str) -> String {
        self.sh(&format!(
            r#"cat "$HOME"/.local/state/qrspi/worktrees/*/T-1-rescued-*/{path}"#
        ))
    }

    /// Writes a selected ticket, with `fields` added to its front matter.
    pub fn ticket(&self, id: &str, fields: &str) {
        let text = format!(
            "---\nstatus: selected\nassignee: dev\n{fields}\n---\n# Title of {id}\n\nBody of {id}.\n"
        );
        self.write(&format!(".qrspi/tickets/{id}.md"), text);
    }

    /// Writes the config: `keys` at the top, which may go on into `[agent]` after a line of that
    /// name.
    pub fn configure(&self, keys: &str) {
        let (top, agent) = keys.split_once("[agent]").unwrap_or((keys, ""));
        let script = &self.agent;
        let program = if self.speaks_acp {
            let speaker = script.with_file_name("acp_agent.py");
            format!("kind = \"acp\"\ncommand = [\"python3\", {speaker:?}, {script:?}]")
        } else {
            format!("kind = \"command\"\ncommand = [{script:?}]")
        };
        let agent = format!("[agent]\n{program}\n{agent}");
        // The agent and the tests' commands leave notes in the test's folder.
        let sandbox = if top.contains("sandbox") {
            String::new()
        } else {
            format!("\n[sandbox]\nallow = [{:?}]\n", self.path(""))
        };
        self.write(
            ".qrspi/config.toml",
            format!("{top}\n[forge]\n{}\n{agent}{sandbox}", self.forge),
        );
    }

    /// How many slices the agent plans.
    pub fn slices(&self, count: u32) {
        fs::write(self.path("slices"), count.to_string()).unwrap();
    }

    /// Has the agent run `script` after its usual work on `step`, such as `design`, `implement-2`
    /// or `any`.
    pub fn on(&self, step: &str, script: &str) {
        fs::write(self.path("on").join(step), script).unwrap();
    }

    /// The steps that the agent has run, in order, for all tickets.
    pub fn runs(&self) -> Vec<String> {
        let runs = fs::read_to_string(self.path("runs")).unwrap();
        runs.lines()
            .map(|line| line.split_once(' ').unwrap().1.to_owned())
            .collect()
    }

    pub fn runs_of(&self, step: &str) -> usize {
        self.runs().iter().filter(|run| *run == step).count()
    }

    /// The last prompt of one of T-1's steps.
    pub fn prompt(&self, step: &str) -> String {
        fs::read_to_string(self.path(&format!("prompts/T-1-{step}"))).unwrap()
    }

    /// The whole environment of what is run. Its PATH has git and the usual tools, and no coding
    /// agent.
    pub fn variables(&self) -> Vec<(String, String)> {
        let path = std::env::var_os("PATH").unwrap();
        let git = std::env::split_paths(&path)
            .map(|dir| dir.join("git"))
            .find(|git| git.is_file())
            .unwrap();
        let bin = self.path("bin");
        if fs::create_dir(&bin).is_ok() {
            std::os::unix::fs::symlink(git, bin.join("git")).unwrap();
            fs::write(
                bin.join("claude"),
                "#!/bin/sh\necho 'a test reached for a real agent' >&2; exit 1",
            )
            .unwrap();
            fs::write(bin.join("gh"), "#!/bin/sh\nexit 1").unwrap();
            for decoy in ["claude", "gh"] {
                fs::set_permissions(
                    bin.join(decoy),
                    std::os::unix::fs::PermissionsExt::from_mode(0o755),
                )
                .unwrap();
            }
        }
        let place = |name: &str| self.path(name).display().to_string();
        let sealed = [
            ("PATH", format!("{}:/usr/bin:/bin", bin.display())),
            ("HOME", place("home")),
            ("TMPDIR", place("tmp")),
            ("TEST_DIR", place("")),
            ("GIT_CEILING_DIRECTORIES", place("")),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("TZ", "UTC".into()),
        ];
        sealed
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .chain(self.env.iter().cloned())
            .collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.dir)
            .env_clear()
            .envs(self.variables());
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        command
    }

    pub fn run(&self, command: &mut Command) -> Run {
        Run::of(command, self.path("").components().as_path())
    }

    /// Starts on an engine in this process, which sees what the binary would.
    pub fn builder(&self) -> qrspi::Builder {
        qrspi::Engine::builder(&self.dir, self.variables().into_iter().collect())
    }

    /// Runs a shell script in the clone, and gives what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(self.command("sh").args(["-ec", script]))
            .ok()
            .stdout
            .trim_end()
            .into()
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        self.sh(&format!("git {args}"))
    }

    pub fn qrspi_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.qrspi.to_str().unwrap());
        command.args(args);
        command
    }

    /// Runs qrspi with arguments that have no spaces in them.
    pub fn qrspi(&self, args: &str) -> Run {
        self.run(&mut self.qrspi_command(&Vec::from_iter(args.split_whitespace())))
    }

    /// Works T-1, and says where that leaves it, like `review: design needs approval`.
    #[track_caller]
    pub fn work(&self) -> String {
        standing(self.qrspi("work T-1 --json").ok().events().last().unwrap())
    }

    /// Works T-1, and asserts that it then waits for `reason`.
    #[track_caller]
    pub fn work_until(&self, reason: &str) {
        let standing = self.work();
        assert!(
            standing.starts_with(&format!("{reason}:")),
            "expected {reason}, but: {standing}"
        );
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.qrspi("status T-1 --json").ok().json()[0].take()
    }

    /// What T-1 would do next, in the form that [`World::work`] gives.
    #[track_caller]
    pub fn next(&self) -> String {
        standing(&self.status())
    }

    #[track_caller]
    pub fn layer(&self, name: &str) -> Value {
        self.status()["layers"]
            .as_array()
            .unwrap()
            .iter()
            .find(|layer| layer["name"] == name)
            .unwrap()
            .clone()
    }

    /// A layer's open PR, as qrspi reads it.
    #[track_caller]
    pub fn pr(&self, layer: &str) -> Value {
        self.qrspi(&format!("review T-1 --layer {layer} --json"))
            .ok()
            .json()[0]["pr"]
            .take()
    }

    /// What qrspi has posted on a layer's PR, in threads or not.
    #[track_caller]
    pub fn posted(&self, layer: &str) -> Vec<String> {
        let pr = self.pr(layer);
        let in_threads = pr["threads"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|thread| thread["comments"].as_array().unwrap());
        let bodies = pr["comments"]
            .as_array()
            .unwrap()
            .iter()
            .chain(in_threads)
            .map(|comment| comment["body"].as_str().unwrap());
        bodies
            .filter(|body| body.starts_with("<!-- qrspi:"))
            .map(str::to_owned)
            .collect()
    }

    /// Has the reviewer run `qrspi review` with `args`, and with `message` if there is one.
    pub fn review(&self, args: &str, message: &str) -> Run {
        let mut command = self.qrspi_command(&["review"]);
        command
            .args(args.split_whitespace())
            .envs(self.reviewer_env.iter().cloned());
        self.run(command.args(["-m", message].iter().filter(|_| !message.is_empty())))
    }

    /// Approves every layer of T-1 that waits.
    #[track_caller]
    pub fn approve(&self) {
        self.review("T-1 --approve", "").ok();
    }

    #[track_caller]
    pub fn comment(&self, layer: &str, message: &str) {
        self.review(&format!("T-1 --layer {layer} --comment"), message)
            .ok();
    }

    #[track_caller]
    pub fn request_changes(&self, layer: &str, message: &str) {
        self.review(&format!("T-1 --layer {layer} --request-changes"), message)
            .ok();
    }

    /// Takes T-1 to where the PRs of `stage` (`design`, `plan` or `slices`) wait for review.
    #[track_caller]
    pub fn reach(&self, stage: &str) -> &Self {
        self.work_until("review");
        for _ in ["design", "plan", "slices"]
            .iter()
            .take_while(|earlier| **earlier != stage)
        {
            self.approve();
            self.work_until("review");
        }
        self
    }

    /// Approves whatever waits until T-1 has landed.
    #[track_caller]
    pub fn finish(&self) {
        for _ in 0..12 {
            match self.work() {
                standing if standing.starts_with("done:") => return,
                standing if standing.starts_with("review:") => self.approve(),
                standing => panic!("stuck at {standing}"),
            }
        }
        panic!("it did not land: {}", self.next());
    }

    /// Has a person run `script` on `branch` in a clone of their own, and push the result by force.
    #[track_caller]
    pub fn person(&self, branch: &str, script: &str) {
        let identity = "export GIT_AUTHOR_NAME=Person GIT_AUTHOR_EMAIL=person@example.com";
        if branch == self.trunk && Path::new(&self.origin) == self.dir {
            self.sh(&format!("{identity}; {}", script.replace("origin/", "")));
        } else {
            let clone = self.clone_with(&format!("--branch {branch}"));
            clone.sh(&format!(
                "{identity}; {script}; git push --quiet --force origin {branch}"
            ));
        }
    }

    /// Has a person commit `content` to `path` on `branch`.
    #[track_caller]
    pub fn push_edit(&self, branch: &str, path: &str, content: &str) {
        self.person(
            branch,
            &format!("printf '{content}' >{path}; git add {path}; git commit --quiet -m 'By hand'"),
        );
    }

    /// The shared refs and their values.
    pub fn refs(&self) -> String {
        let all = self.git(&format!("ls-remote {}", self.origin));
        let shared = [
            "refs/heads/",
            "refs/qrspi/open/",
            "refs/qrspi/done/",
            "refs/qrspi/prs/",
        ];
        all.lines()
            .filter(|line| shared.iter().any(|name| line.contains(name)))
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn branches(&self) -> Vec<String> {
        self.refs()
            .lines()
            .filter_map(|line| Some(line.split_once("refs/heads/")?.1.to_owned()))
            .collect()
    }

    /// Runs git where `@` stands for the tip of the shared ref `name`.
    #[track_caller]
    pub fn at(&self, name: &str, args: &str) -> String {
        self.git(&format!("fetch --quiet {} {name}", self.origin));
        self.git(&args.replace('@', "FETCH_HEAD"))
    }

    /// A file as it is on a shared branch.
    #[track_caller]
    pub fn file(&self, branch: &str, path: &str) -> String {
        self.at(branch, &format!("show @:{path}"))
    }

    /// Asserts that working T-1 starts no agent and writes nothing, and gives where it stands.
    #[track_caller]
    pub fn idle(&self) -> String {
        let before = (self.refs(), self.runs());
        let standing = self.work();
        assert_eq!((self.refs(), self.runs()), before, "{standing}");
        standing
    }
}

fn standing(status: &Value) -> String {
    let kind = status["reason"]
        .as_str()
        .or(status["action"].as_str())
        .unwrap();
    format!(
        "{kind}: {}",
        status["detail"].as_str().unwrap().replace('\n', " / ")
    )
}
