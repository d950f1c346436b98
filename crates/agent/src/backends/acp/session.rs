//! One conversation: initialize, open a session, choose the model, and give one prompt.

use std::path::PathBuf;
use std::sync::LazyLock;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    CancelNotification, InitializeRequest, InitializeResponse, NewSessionRequest,
    NewSessionResponse, PromptRequest, PromptResponse, RequestPermissionOutcome,
    RequestPermissionResponse, SessionConfigOptionCategory, SessionConfigValueId, SessionId,
    SessionNotification, SessionUpdate, SetSessionConfigOptionRequest, StopReason,
};
use crossbeam_channel::Sender;
use qrspi_io::process::End;
use qrspi_model::{AgentEnd, AgentRun, Job, Spend};
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, from_value, json};

use super::permissions;
use crate::backends::output::report_tool;

const NEEDS_LOGIN: i64 = -32000;
const NO_SUCH_METHOD: i64 = -32601;

/// The protocol has no code for a model that can't be reached, so only the words tell.
static OUTAGE: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i)rate.?limit|usage.?limit|quota|overloaded|credit|api.?key|unauthori[sz]ed|authenticat|(status|code|http|error)\W{1,3}(401|429|503|529)\b";
    Regex::new(words).expect("the pattern is sound")
});

/// Our requests. Each is sent once, with its place here as its id.
#[derive(Clone, Copy)]
enum Step {
    Initialize,
    NewSession,
    SetModel,
    Prompt,
}

pub(super) struct Session<'a> {
    job: &'a Job<'a>,
    private: &'a [PathBuf],
    to_agent: Sender<String>,
    /// The request that awaits its reply.
    step: Step,
    id: Option<SessionId>,
    is_cancelled: bool,
    has_worked: bool,
    spend: Spend,
    end: Option<AgentEnd>,
}

impl<'a> Session<'a> {
    pub fn begin(job: &'a Job<'a>, private: &'a [PathBuf], to_agent: Sender<String>) -> Self {
        let mut session = Self {
            job,
            private,
            to_agent,
            step: Step::Initialize,
            id: None,
            is_cancelled: false,
            has_worked: false,
            spend: Spend::default(),
            end: None,
        };
        session.ask(
            Step::Initialize,
            InitializeRequest::new(ProtocolVersion::V1),
        );
        session
    }

    pub fn is_over(&self) -> bool {
        self.end.is_some()
    }

    pub fn cancel(&mut self) {
        self.is_cancelled = true;
        match (&self.id, self.step) {
            (Some(id), Step::Prompt) => {
                let params = CancelNotification::new(id.clone());
                self.send(json!({"method": "session/cancel", "params": params}));
            }
            _ => self.fail("was stopped before it began"),
        }
    }

    pub fn take(&mut self, mut message: Value) {
        let params = message
            .get_mut("params")
            .map(Value::take)
            .unwrap_or_default();
        match (message["method"].as_str(), message.get("id")) {
            _ if self.is_over() => {}
            (Some("session/update"), None) => self.note(params),
            (Some(method), Some(id)) => self.answer(method, id, params),
            (None, Some(id)) if *id == self.step as u8 || id.is_null() => {
                match message.get("error") {
                    Some(error) => self.end = Some(self.end_for(error)),
                    None => {
                        if self.go_on(message["result"].take()).is_err() {
                            self.fail("gave a reply that is not the protocol's");
                        }
                    }
                }
            }
            _ => {}
        }
    }

    pub fn outcome(&self, end: End) -> AgentRun {
        let failed = |words: &str| AgentEnd::Failed(format!("the agent {words}"));
        let end = match (&self.end, end) {
            (Some(AgentEnd::Finished), End::Stopped | End::Exited(_)) => AgentEnd::Finished,
            _ if self.is_over_budget() => failed("was stopped at the end of its budget"),
            (Some(own), End::Stopped | End::Exited(_)) => own.clone(),
            _ => failed(
                &end.failure()
                    .unwrap_or("exited before the end of its turn".into()),
            ),
        };
        AgentRun {
            end,
            spend: self.spend,
        }
    }

    fn go_on(&mut self, result: Value) -> serde_json::Result<()> {
        match self.step {
            Step::Initialize => self.open(from_value(result)?),
            Step::NewSession => self.choose_model(from_value(result)?),
            Step::SetModel => self.prompt(),
            Step::Prompt => {
                self.spend.tokens = result["usage"]["totalTokens"]
                    .as_u64()
                    .unwrap_or(self.spend.tokens);
                self.finish(from_value(result)?);
            }
        }
        Ok(())
    }

    fn open(&mut self, agent: InitializeResponse) {
        if agent.protocol_version != ProtocolVersion::V1 {
            return self.unavailable("it does not speak version 1 of the protocol");
        }
        let mut request = NewSessionRequest::new(self.job.dir);
        let sessions = agent.agent_capabilities.session_capabilities;
        if sessions.additional_directories.is_some() {
            request.additional_directories = vec![self.job.exchange.into()];
        }
        self.ask(Step::NewSession, request);
    }

    fn choose_model(&mut self, session: NewSessionResponse) {
        self.id = Some(session.session_id.clone());
        let Some(model) = self.job.model else {
            return self.prompt();
        };
        let mut options = session.config_options.into_iter().flatten();
        match options.find(|it| it.category == Some(SessionConfigOptionCategory::Model)) {
            Some(option) => {
                let model = SessionConfigValueId::new(model);
                let request =
                    SetSessionConfigOptionRequest::new(session.session_id, option.id, model);
                self.ask(Step::SetModel, request);
            }
            None => self.unavailable("it offers no choice of model; name that in `agent.command`"),
        }
    }

    fn prompt(&mut self) {
        if let Some(id) = self.id.clone() {
            self.ask(
                Step::Prompt,
                PromptRequest::new(id, vec![self.job.prompt.into()]),
            );
        }
    }

    fn finish(&mut self, reply: PromptResponse) {
        match reply.stop_reason {
            StopReason::EndTurn if !self.is_cancelled => self.end = Some(AgentEnd::Finished),
            StopReason::Refusal => self.fail("refused the task"),
            StopReason::MaxTokens | StopReason::MaxTurnRequests => {
                self.fail("reached a limit of its own before it had finished");
            }
            _ => self.fail("ended its turn as cancelled"),
        }
    }

    /// An update of a kind that is not known here is ignored.
    fn note(&mut self, params: Value) {
        let update = from_value(params).map(|it: SessionNotification| it.update);
        self.has_worked |= matches!(update, Ok(SessionUpdate::ToolCall(_)));
        match update {
            Ok(SessionUpdate::ToolCall(call)) => match call.locations.first() {
                Some(place) => {
                    let kind = format!("{:?}", call.kind);
                    report_tool(self.job, &kind, &place.path.to_string_lossy());
                }
                None => (self.job.activity)(&call.title),
            },
            Ok(SessionUpdate::UsageUpdate(usage)) => {
                // The amount is the session's so far.
                let dollars = usage
                    .cost
                    .filter(|it| it.currency.eq_ignore_ascii_case("USD"));
                self.spend.usd = dollars.map_or(0.0, |it| it.amount).max(self.spend.usd);
                self.spend.tokens = self.spend.tokens.max(usage.used);
            }
            _ => {}
        }
    }

    pub fn is_over_budget(&self) -> bool {
        self.spend.usd > self.job.budget_usd
    }

    fn answer(&self, method: &str, id: &Value, params: Value) {
        if method != "session/request_permission" {
            let error = json!({"code": NO_SUCH_METHOD, "message": "Method not found"});
            return self.send(json!({"id": id, "error": error}));
        }
        let outcome = match from_value(params) {
            Ok(request) if !self.is_cancelled => {
                permissions::answer(&request, self.job, self.private)
            }
            _ => RequestPermissionOutcome::Cancelled,
        };
        self.send(json!({"id": id, "result": RequestPermissionResponse::new(outcome)}));
    }

    /// The agent's own words are in the transcript, and are not published.
    fn end_for(&self, error: &Value) -> AgentEnd {
        let why = match self.step {
            _ if error["code"] == NEEDS_LOGIN => "it is not logged in",
            Step::Initialize | Step::NewSession => "it can't open a session; see its transcript",
            Step::SetModel => "it refuses the model that is asked for",
            // A run that shows no tokens is refunded, which one that has done work must not be.
            Step::Prompt
                if OUTAGE.is_match(&error.to_string())
                    && (self.spend.tokens > 0 || !self.has_worked) =>
            {
                "its model refuses it, for a limit or a login; see its transcript"
            }
            Step::Prompt => {
                return AgentEnd::Failed("the agent ended its turn with an error".into());
            }
        };
        AgentEnd::Unavailable {
            why: why.into(),
            until: None,
        }
    }

    fn fail(&mut self, words: &str) {
        self.end = Some(AgentEnd::Failed(format!("the agent {words}")));
    }

    fn unavailable(&mut self, why: &str) {
        self.end = Some(AgentEnd::Unavailable {
            why: why.into(),
            until: None,
        });
    }

    fn ask(&mut self, step: Step, params: impl Serialize) {
        let method = match step {
            Step::Initialize => "initialize",
            Step::NewSession => "session/new",
            Step::SetModel => "session/set_config_option",
            Step::Prompt => "session/prompt",
        };
        self.step = step;
        match serde_json::to_value(params) {
            Ok(params) => self.send(json!({"id": step as u8, "method": method, "params": params})),
            Err(_) => self.unavailable("the worktree's path is not UTF-8"),
        }
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        // If the agent has gone, its exit says so.
        let _ = self.to_agent.send(message.to_string());
    }
}
