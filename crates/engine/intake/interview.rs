//! Conversations in which an agent asks a person what they want, and drafts a ticket or a proposal.

use qrspi_agent::inputs::{tagged, vars};
use qrspi_agent::{Vars, questions_in, unfenced};
use qrspi_gather::Scope;
use qrspi_io::text;
use qrspi_model::{AgentEnd, CodeAccess, Error, Result, Running, Settings, Snapshot, TicketText};

use super::proposal::Proposal;
use crate::engine::Engine;
use crate::task::prompts::{self, Prompt};
use crate::task::workspace::{AgentJob, Workspace, WorkspaceSpec};

/// After this many rounds of questions, the agent drafts with what it has.
const MAX_ROUNDS: usize = 8;

/// How many of the files that a ticket in flight changes are shown to the agent.
const MAX_LISTED_FILES: usize = 30;

/// What has been said so far.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    /// What the person first asked for.
    pub request: String,
    /// Each round of questions, with its answer.
    pub rounds: Vec<(String, String)>,
    /// Whether the person has no more to say, so that the agent must draft now.
    pub last: bool,
}

/// What the agent says next.
#[derive(Clone, Debug)]
pub enum Turn<T> {
    /// It has questions.
    Ask(String),
    /// It has a draft.
    Draft(T),
}

impl Conversation {
    fn must_end(&self) -> bool {
        self.last || self.rounds.len() >= MAX_ROUNDS
    }

    fn prompt_values(&self) -> Vars {
        let tags = [String::from("questions"), String::from("answer")];
        let rounds = self
            .rounds
            .iter()
            .flat_map(|(questions, answer)| tags.iter().zip([questions, answer]));
        vars([
            ("request", self.request.clone()),
            ("conversation", tagged(rounds)),
            (
                "last",
                if self.must_end() {
                    "yes".into()
                } else {
                    String::new()
                },
            ),
        ])
    }
}

impl Engine {
    /// The next turn on the way to one ticket. Nothing is written to the tracker.
    pub fn interview(&self, conversation: &Conversation) -> Result<Turn<TicketText>> {
        self.converse(
            "interview",
            conversation,
            Vars::new(),
            qrspi_local::title_and_body,
        )
    }

    /// The next turn on the way to a feature's tickets, improving on `earlier` if there is one.
    /// Nothing is written to the tracker.
    pub fn propose(
        &self,
        conversation: &Conversation,
        earlier: Option<&Proposal>,
    ) -> Result<Turn<Proposal>> {
        let earlier = earlier.map_or("", Proposal::text).to_owned();
        let values = vars([("in_flight", self.work_in_flight()?), ("proposal", earlier)]);
        let read_draft = |text: &str| Proposal::drafted(text).map_err(|error| error.to_string());
        self.converse("feature", conversation, values, read_draft)
    }

    /// A list of the tickets in flight, with the files that each changes so far.
    fn work_in_flight(&self) -> Result<String> {
        let mut lines = Vec::new();
        for (ticket, view) in self.status(Scope::Active)? {
            let Ok(view) = view else { continue };
            let mut line = format!("- {ticket}: {}", view.title);
            let files = self.changed_code(&view.snapshot)?;
            if !files.is_empty() {
                line += &format!(" (changes {})", files.join(", "));
            }
            lines.push(line);
        }
        Ok(lines.join("\n"))
    }

    fn changed_code(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let objects = self.repo().objects();
        let mut paths = Vec::new();
        for slice in snapshot
            .layers
            .iter()
            .filter(|layer| layer.name.slice().is_some())
        {
            paths.extend(objects.changed_paths(&slice.span.base, &slice.span.head)?);
        }
        paths.retain(|path| !path.starts_with(".qrspi/"));
        paths.truncate(MAX_LISTED_FILES);
        Ok(paths)
    }

    fn converse<T>(
        &self,
        step: &str,
        conversation: &Conversation,
        mut values: Vars,
        read_draft: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Turn<T>> {
        values.extend(conversation.prompt_values());
        let read_turn = |reply: &str| match questions_in(reply) {
            Some(_) if conversation.must_end() => {
                Err("there can be no more questions; draft with what you have".into())
            }
            Some(questions) => Ok(Turn::Ask(questions.into())),
            None => read_draft(unfenced(reply)).map(Turn::Draft),
        };

        self.runner.check_agent(&Settings::default())?;
        let trunk = self.trunk()?;
        self.runner.without_ticket("DRAFT", trunk, |name, tip| {
            let output = format!("{step}.md");
            let spec = WorkspaceSpec::new(CodeAccess::Read, Some(tip), &output);
            let workspace = Workspace::for_agent(&self.runner, name, trunk, spec)?;
            ask_agent(&workspace, &Prompt::new(step, values), read_turn)
        })
    }
}

/// Runs the agent until `read` accepts its reply, or the attempts are spent.
fn ask_agent<T>(
    workspace: &Workspace<'_>,
    prompt: &Prompt,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    let project = &workspace.runner.project;
    let most = project.policy.max_attempts;
    let text = workspace.render(prompt)?;
    let no_draft = || Error::failed("the agent gave no draft");
    let mut error = no_draft();
    let mut postscript = String::new();
    for attempt in 1..=most {
        workspace
            .runner
            .reporter
            .running(workspace.ticket, Running::Interview);
        let run = workspace.run_agent(&AgentJob {
            step: &prompt.name,
            slice: None,
            may_ask: false,
            prompt: &format!("{text}{postscript}"),
            settings: &Settings::default(),
            budget_usd: project.policy.ticket_budget.usd,
            on_spend: &|_| {},
        })?;
        let problem = match run.end {
            AgentEnd::Unavailable { why, .. } => {
                return Err(error.because(why).hint("run again when it can work"));
            }
            AgentEnd::Failed(problem) => problem,
            AgentEnd::Finished => match workspace.reply().and_then(|reply| read(&reply)) {
                Ok(turn) => return Ok(turn),
                Err(problem) => problem,
            },
        };
        error = no_draft()
            .because(text::one_line(&problem, 300))
            .hint(format!(
                "read {}; `qrspi ticket new --title TEXT --body TEXT` needs no agent",
                run.transcript.display()
            ));
        postscript = prompts::retry_note(project, problem, &workspace.output, attempt, most)?;
    }
    Err(error)
}
