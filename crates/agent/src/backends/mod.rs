//! The agent programs that qrspi can run. Each implements [`qrspi_model::Agent`], and starts its
//! program through an [`AgentProgram`], which confines it.

mod acp;
mod claude;
mod codex;
mod command;
mod output;
mod program;

pub use self::acp::AcpAgent;
pub use self::claude::ClaudeAgent;
pub use self::codex::CodexAgent;
pub use self::command::CommandAgent;
pub use self::program::AgentProgram;
