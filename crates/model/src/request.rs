//! What a person can ask of a ticket with a command, and the resolver's answers.

use std::collections::BTreeMap;

use crate::{
    Answer, Change, Decision, Error, ErrorKind, LayerName, Ledger, Oid, Span, TicketId, Verdict,
};

/// Something that a person asks for with a command.
#[derive(Clone, Debug)]
pub enum Request {
    /// Stop acting on the ticket.
    Pause,
    /// Go on with the ticket, with its attempts renewed.
    Resume,
    /// Renew the ticket's attempts, and lift nothing else.
    Retry,
    /// Answer the agent's question.
    Answer(Answer),
    /// Give a verdict on some layers.
    Verdict(VerdictRequest),
    /// Give the ticket up.
    Abandon,
    /// Take back this write; `None` if qrspi has never moved one of the ticket's branches.
    Undo(Option<Box<LastMove>>),
    /// Run one step.
    Step(StepRequest),
    /// Say how a step would be run. Unlike running it, that may be asked of any open layer.
    PreviewStep(StepRequest),
}

/// A verdict that is about to be given.
#[derive(Clone, Debug)]
pub struct VerdictRequest {
    /// What the reviewer decides.
    pub verdict: Verdict,
    /// The layers that it would go to.
    pub layers: Vec<LayerName>,
    /// The reviewer's name on the local forge. A hosted one says itself whose reviews are theirs.
    pub reviewer: String,
    /// Whether the reviewer has named the layer.
    pub is_named: bool,
    /// The head of each open layer when they last read the ticket, if they have.
    pub shown: Option<BTreeMap<LayerName, Shown>>,
}

/// A layer as a reviewer was shown it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shown {
    /// Its head.
    pub head: Oid,
    /// Its content id.
    pub content: Oid,
}

/// A step to run by hand.
#[derive(Clone, Debug)]
pub struct StepRequest {
    /// Its name.
    pub step: String,
    /// The slice that it is for, where there are several.
    pub slice: Option<u32>,
    /// What to do differently.
    pub feedback: Option<String>,
}

/// The last write to a ledger that changed the head or the logs of a layer.
#[derive(Clone, Debug)]
pub struct LastMove {
    /// Its line in the log.
    pub log_line: String,
    /// The ledger commit before it.
    pub commit_before: Oid,
    /// The ledger before it.
    pub before: Ledger,
    /// The ledger after it.
    pub after: Ledger,
    /// What each discarded layer last held, as the ledger had it before any later move.
    pub discarded: BTreeMap<LayerName, Span>,
    /// The present tip of each branch of either ledger, unless the branch is gone.
    pub tips: BTreeMap<LayerName, Oid>,
}

/// What a request comes to, when it is allowed.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a command makes only one")]
pub enum Granted {
    /// The ticket is already as the person wants it.
    Nothing,
    /// Publish this change.
    Change(Change),
    /// Carry out this decision.
    Decision(Decision),
    /// Give the verdict on these layers.
    Layers(Vec<LayerName>),
}

/// Why a request is not allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    /// The ticket has no ledger yet.
    #[error("the ticket has not begun")]
    NotBegun,
    /// The ticket is done.
    #[error("the ticket has landed")]
    Landed,
    /// Another clone has the lease.
    #[error("another clone is working on the ticket")]
    Leased {
        /// How many minutes the lease has left.
        minutes: u64,
    },
    /// The branch of this layer would have to move, and a person has it checked out.
    #[error("{0} is checked out")]
    CheckedOut(LayerName),
    /// The pipeline has no step of that name.
    #[error("the {pipeline} pipeline has no step {step:?}")]
    NoSuchStep {
        /// The pipeline's name.
        pipeline: String,
        /// The name that was given.
        step: String,
        /// The names of its steps.
        steps: Vec<String>,
    },
    /// More than one slice has been through this step.
    #[error("several slices have a {0} step")]
    AmbiguousStep(String),
    /// This step neither comes next nor can be repeated.
    #[error("the {0} step is not the next, and is on no open layer")]
    StepOutOfReach(String),
    /// Something holds the ticket.
    #[error("can't run the {step} step now")]
    StepMustWait {
        /// The step's name.
        step: String,
        /// What the ticket waits for.
        detail: String,
    },
    /// No question waits.
    #[error("the agent has asked nothing that waits for an answer")]
    NoQuestion,
    /// These layers are not as the reviewer was shown them. Each has the head that was shown, if
    /// any was, and the present one.
    #[error("it has changed since you read it")]
    Unseen(Vec<(LayerName, Option<Oid>, Oid)>),
    /// An approval would take back the reviewer's own change request on this layer.
    #[error("your change request on {0} has not been answered yet")]
    WouldWithdraw(LayerName),
    /// A change request would throw away what is built on this layer.
    #[error("a change request on the {0} would discard all that is built on it")]
    WouldReset(LayerName),
    /// No branch has been moved yet.
    #[error("there is nothing to undo")]
    NothingToUndo,
    /// Undoing would lose somebody's work.
    #[error("can't undo \"{log_line}\"")]
    CannotUndo {
        /// The line in the log that would be undone.
        log_line: String,
        /// What stands in the way.
        #[source]
        obstacle: UndoObstacle,
    },
}

/// What keeps a change from being undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UndoObstacle {
    /// This layer has a commit that came after the change.
    #[error("somebody has pushed to {0} since")]
    Pushed(LayerName),
    /// This layer was merged after the change.
    #[error("{0} has been merged since")]
    Merged(LayerName),
    /// The top layer's branch holds the head of a landing.
    #[error("the ticket is being landed")]
    Landing,
    /// The change only recorded what a person had pushed to this layer.
    #[error("the last change to {0} is somebody's own push")]
    NotOurs(LayerName),
}

impl Denied {
    /// The error to show for it, with the next step. It keeps this value as its source.
    pub fn into_error(self, ticket: &TicketId) -> Error {
        let see_status = format!("`qrspi status {ticket}` shows where it stands");
        let error = match &self {
            Self::NotBegun => Error::usage(format!("{ticket} has not begun")).hint(see_status),
            Self::Landed => Error::usage(format!("{ticket} has landed")).hint(see_status),
            Self::Leased { minutes } => {
                let message = format!("another clone is working on {ticket}");
                Error::new(ErrorKind::Transient, message).hint(format!(
                    "run again when it has finished; \
                     if it has died, its lease ends in {minutes} min"
                ))
            }
            Self::CheckedOut(layer) => {
                Error::failed(format!("the branch of {ticket}'s {layer} is checked out"))
                    .hint("switch to another branch, and run again")
            }
            Self::NoSuchStep { steps, .. } => {
                Error::usage(self.to_string()).hint(format!("it has {}", steps.join(", ")))
            }
            Self::AmbiguousStep(_) => {
                Error::usage(self.to_string()).hint("name one with --slice N")
            }
            Self::StepOutOfReach(step) => Error::usage(format!(
                "the {step} step of {ticket} is not the next, and is on no open layer"
            ))
            .hint(see_status),
            Self::StepMustWait { detail, .. } => Error::failed(self.to_string()).because(detail),
            Self::NoQuestion => Error::usage(self.to_string()).hint(see_status),
            Self::Unseen(layers) => {
                let news = layers.iter().map(|(layer, shown, head)| match shown {
                    Some(shown) => {
                        format!("{layer} went from {} to {}", shown.short(), head.short())
                    }
                    None => format!("{layer} is new"),
                });
                Error::usage(format!("{ticket} has changed since you read it"))
                    .because(Vec::from_iter(news).join("; "))
                    .hint(format!("read it again: qrspi review {ticket}"))
            }
            Self::WouldWithdraw(layer) => Error::usage(self.to_string()).hint(format!(
                "`qrspi work {ticket}` answers it; to take it back, add --layer {layer}"
            )),
            Self::WouldReset(layer) => Error::usage(self.to_string()).hint(format!(
                "name the layer that you mean, with --layer; a --comment on the {layer} amends \
                 the later layers in place"
            )),
            Self::NothingToUndo => Error::usage(format!("{ticket} has nothing to undo"))
                .hint(format!("`qrspi log {ticket}` shows what was done")),
            Self::CannotUndo { obstacle, .. } => Error::failed(self.to_string())
                .because(obstacle)
                .hint("change it with a commit or a review instead"),
        };
        error.with_source(self)
    }
}
