//! The front door's conversations: an agent asks a person what they want, and drafts a ticket or a proposal.

use qrspi_agent::Vars;
use qrspi_agent::inputs::{tagged, vars};
use qrspi_gather::Scope;
use qrspi_io::text;
use qrspi_model::{AgentEnd, CodeAccess, Error, Event, Result, Settings, TicketId, TicketText};

use crate::prompts::Prompt;
use crate::workspace::{Workspace, WorkspaceSpec};
use crate::{Engine, Proposal};

/// After this many rounds of questions, the agent drafts with what it has.
const MAX_ROUNDS: usize = 8;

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

    /// The next turn on the way to a feature's tickets, improving on `earlier` if there is one. Nothing is written to
    /// the tracker.
    pub fn propose(
        &self,
        conversation: &Conversation,
        earlier: Option<&Proposal>,
    ) -> Result<Turn<Proposal>> {
        let earlier = earlier
            .map(|proposal| proposal.text().to_owned())
            .unwrap_or_default();
        let values = vars([("in_flight", self.work_in_flight()?), ("proposal", earlier)]);
        self.converse("feature", conversation, values, |text| {
            Proposal::drafted(text).map_err(|error| error.to_string())
        })
    }

    /// Each ticket in flight, with the files that it changes so far.
    fn work_in_flight(&self) -> Result<String> {
        let objects = self.repo.objects();
        let mut lines = Vec::new();
        for view in self
            .status(Scope::Active)?
            .into_iter()
            .filter_map(|(_, view)| view.ok())
        {
            let slices = view
                .snapshot
                .layers
                .iter()
                .filter(|layer| layer.name.slice().is_some());
            let changed = slices
                .map(|slice| objects.changed_paths(&slice.span.base, &slice.span.head))
                .collect::<Result<Vec<_>>>()?;
            let files: Vec<_> = changed
                .concat()
                .into_iter()
                .filter(|path| !path.starts_with(".qrspi/"))
                .take(30)
                .collect();
            let files = if files.is_empty() {
                String::new()
            } else {
                format!(" (changes {})", files.join(", "))
            };
            lines.push(format!("- {}: {}{files}", view.snapshot.ticket, view.title));
        }
        Ok(lines.join("\n"))
    }

    fn converse<T>(
        &self,
        step: &str,
        conversation: &Conversation,
        mut values: Vars,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Turn<T>> {
        let is_last = conversation.last || conversation.rounds.len() >= MAX_ROUNDS;
        let names = [String::from("questions"), String::from("answer")];
        let rounds = conversation
            .rounds
            .iter()
            .flat_map(|(questions, answer)| names.iter().zip([questions, answer]));
        let last = if is_last { "yes".into() } else { String::new() };
        values.extend(vars([
            ("request", conversation.request.clone()),
            ("conversation", tagged(rounds)),
            ("last", last),
        ]));
        let read = |reply: &str| match qrspi_agent::questions_in(reply) {
            Some(_) if is_last => {
                Err("there can be no more questions; draft with what you have".into())
            }
            Some(questions) => Ok(Turn::Ask(questions.into())),
            None => read(qrspi_agent::unfenced(reply)).map(Turn::Draft),
        };

        self.check_agent(&Settings::default())?;
        self.without_ticket("DRAFT", |draft, tip| {
            let output = format!("{step}.md");
            let workspace = self.workspace(
                draft,
                self.trunk()?,
                WorkspaceSpec::new(CodeAccess::Read, Some(tip), &output),
            )?;
            self.take_turn(draft, &workspace, &Prompt::new(step, values), read)
        })
    }

    fn take_turn<T>(
        &self,
        draft: &TicketId,
        workspace: &Workspace<'_>,
        prompt: &Prompt,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        let output = workspace.output.display().to_string();
        let most = self.policy.max_attempts;
        let text = self.render(draft, prompt, output.clone(), String::new())?;
        let mut retry = String::new();
        let mut error = Error::failed("the agent gave no draft");
        for attempt in 1..=most {
            (self.events)(Event::Running {
                ticket: draft.clone(),
                detail: "agent: reading the request".into(),
            });
            let (run, transcript) = workspace.run(
                &prompt.name,
                None,
                &format!("{text}{retry}"),
                &Settings::default(),
                self.policy.ticket_budget.usd,
            )?;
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
            error.causes = vec![text::one_line(&problem, 300)];
            error = error.hint(format!(
                "read {}; `qrspi ticket new --title TEXT --body TEXT` needs no agent",
                transcript.display()
            ));
            retry = self.retry_note(problem, &output, attempt, most)?;
        }
        Err(error)
    }
}
