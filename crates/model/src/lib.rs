//! The types that qrspi's parts share. This crate does no I/O.
//!
//! A [`Snapshot`] is everything known about one ticket, and a [`Decision`] is what to do about it.
//! A [`Change`] is what came of that, and a [`Ledger`] is the record of all changes so far.
//! [`Forge`], [`Tracker`] and [`Agent`] are the traits for the three things outside qrspi.

mod action;
mod agent;
mod branch_names;
mod budget;
mod cancel;
mod change;
mod clone_facts;
mod decision;
mod env;
mod error;
mod event;
mod feedback;
mod forge;
mod ids;
mod landing;
mod layer;
mod ledger;
mod marker;
mod notice;
mod outbox;
mod pipeline;
mod plan;
mod policy;
mod pull_request;
mod question;
mod request;
mod secret;
mod snapshot;
mod submit;
mod task;
mod tracker;
mod typed_verdict;
mod wait;
mod wait_text;

pub use action::{Action, Amend, Build, Move, Rearrange, Reset, Restack, Revise};
pub use agent::{Agent, AgentEnd, AgentRun, Job};
pub use branch_names::BranchNames;
pub use budget::{Budget, Spend};
pub use cancel::Cancel;
pub use change::{
    Asked, Change, CheckFailure, FinishedAmendment, FinishedRevision, FinishedStep, Footing,
    LayerVersion, Note, Reply, ResolvedConflict, RestoredLayer, TaskOutcome, Undo,
};
pub use clone_facts::{BlockedCommand, CloneFacts, FailuresInARow, Outage};
pub use decision::{Decision, ExternalChanges, LayerState, LayerStatus};
pub use env::Env;
pub use error::{Context, Error, ErrorKind, Result};
pub use event::{Event, EventKind, Running};
pub use feedback::{Feedback, FeedbackKind, ThreadContext};
pub use forge::{
    Forge, ForgeReader, ForgeTraits, LineComment, MergeMethod, MergeOutcome, MergeRequest, NewPr,
    NewReview, Obstacle, PrChange, RecentChanges, Survey, TrunkPush, TrunkRules, Verdict,
};
pub use ids::{FeedbackId, LayerName, Oid, Stage, ThreadId, TicketId, Timestamp};
pub use landing::{
    Fault, KeepArtifacts, Land, LandStep, Landing, LandingMode, Merge, MergedAs, Route, Subject,
    Test, Tested,
};
pub use layer::{Hold, Layer, Mark, Refusal, Replaced, Revision, Span, Streak};
pub use ledger::{Cancellation, LEDGER_VERSION, Lease, Ledger, RedTrunk};
pub use marker::{is_marked, marked};
pub use notice::{Notice, Origin, Topic};
pub use outbox::OutboxItem;
pub use pipeline::{AgentKind, CodeAccess, Input, Pipeline, Rule, Settings, Source, Step};
pub use plan::{Documents, Given, Outline, OutlinedSlice, PlanFacts, PlannedSlice};
pub use policy::{ChangeRequestMode, Policy};
pub use pull_request::{
    Anchor, Author, Check, CheckState, Comment, ForcePush, Mergeability, PrRef, PrState,
    PullRequest, Review, ReviewState, Thread,
};
pub use question::{Answer, MAX_QUESTIONS, Question, QuestionState};
pub use request::{
    Denied, Granted, LastMove, Request, Shown, StepRequest, UndoObstacle, VerdictRequest,
};
pub use secret::{Secret, TokenSource};
pub use snapshot::{
    Found, LandingFacts, LayerFacts, Record, Snapshot, TrackerFacts, Version, Wording,
};
pub use submit::{Once, SubmitStep};
pub use task::{Attempts, Task, Work};
pub use tracker::{
    Blocker, Discussion, Image, Link, NewTicket, Progress, Ticket, TicketComment, TicketStatus,
    TicketText, Tracker,
};
pub use typed_verdict::{TypedVerdict, typed_verdict};
pub use wait::{Cause, Lost, Reason, Wait};
