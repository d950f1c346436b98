//! What every command is handed: the way to an engine, and the ways to report a result.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use qrspi::model::{Cancel, Change, Context, Env, Error, Event, EventKind, Result, TicketId};
use qrspi::{Builder, Engine, TicketView};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::ui::progress::Progress;
use crate::ui::{json, stack, terminal};

/// The exit status of a program that a signal has ended at once.
const INTERRUPTED: i32 = 130;

/// A stop that takes longer than this is announced.
const QUICK_STOP: Duration = Duration::from_secs(2);
const STILL_STOPPING: &str = "Stopping, and recording what was done; a second Ctrl-C skips that.";

pub struct App {
    pub dir: PathBuf,
    pub env: Env,
    pub json: bool,
    pub cancel: Cancel,
    pub progress: Arc<Progress>,
    /// Raised by the first signal.
    signalled: Arc<AtomicBool>,
    /// Raised while there is nothing to stop cleanly, and a signal should end the program at once.
    idle: Arc<AtomicBool>,
}

/// How a command that ran to its end went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    /// Something failed, and it has been reported.
    Failed,
}

impl App {
    pub fn new(dir: &Path, json: bool) -> Self {
        let signalled = Arc::<AtomicBool>::default();
        Self {
            dir: std::path::absolute(dir).unwrap_or_else(|_| dir.into()),
            env: std::env::vars_os().collect(),
            json,
            cancel: Cancel::with_flag(signalled.clone()),
            progress: Arc::new(Progress::new(json)),
            signalled,
            idle: Arc::default(),
        }
    }

    pub fn engine(&self) -> Result<Engine> {
        self.builder().build()
    }

    /// An engine for a command that only reads, and so can do without the remote.
    pub fn reader(&self) -> Result<Engine> {
        self.beside_a_document(self.builder()).reading().build()
    }

    /// Has warnings go to standard error, since with `--json` the command prints one document.
    pub fn beside_a_document(&self, builder: Builder) -> Builder {
        let progress = Progress::new(false);
        builder.events(move |event| progress.show(&event))
    }

    pub fn builder(&self) -> Builder {
        self.builder_in(&self.dir, self.env.clone())
    }

    pub fn builder_in(&self, dir: &Path, env: Env) -> Builder {
        let progress = self.progress.clone();
        Engine::builder(dir, env)
            .events(move |event| progress.show(&event))
            .cancel(self.cancel.clone())
    }

    /// Prints what a command has done, as its result.
    pub fn did(&self, engine: &Engine, ticket: &TicketId, detail: &str) {
        self.did_with_change(engine, ticket, detail, None);
    }

    /// [`App::did`], with what that changed in the ledger.
    pub fn did_with_change(
        &self,
        engine: &Engine,
        ticket: &TicketId,
        detail: &str,
        change: Option<Box<Change>>,
    ) {
        if self.json {
            let kind = EventKind::Did {
                ticket: ticket.clone(),
                detail: detail.into(),
                change,
            };
            let repository = engine.checkout().display().to_string();
            json::line(&Event {
                kind,
                repository,
                at: qrspi_git::now(),
            });
        } else {
            terminal::out(terminal::hanging(
                &format!("{ticket}  "),
                "    ",
                &terminal::safe(detail),
            ));
        }
    }

    /// Says what a person might do next.
    pub fn advise(&self, advice: impl std::fmt::Display) {
        if !self.json {
            terminal::out(advice);
        }
    }

    /// Shows where a command has left a ticket.
    pub fn show(&self, engine: &Engine, view: &TicketView) {
        self.progress.clear();
        if self.json {
            json::event(engine, "status", json::status(view))
        } else {
            stack::draw(view)
        }
    }

    /// Reports the tickets that failed, in a command that has gone on with the others.
    pub fn report_failures<'a>(
        &self,
        failures: impl IntoIterator<Item = (&'a TicketId, &'a Error)>,
    ) -> Outcome {
        let mut outcome = Outcome::Fine;
        for (ticket, error) in failures {
            let mut error = error.clone();
            if !error.message.contains(&ticket.to_string()) {
                error.message = format!("{ticket}: {}", error.message);
            }
            self.progress.suspend(|| terminal::report(&error));
            outcome = Outcome::Failed;
        }
        outcome
    }

    /// Runs `wait`, during which a signal ends the program at once.
    pub fn while_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.idle.store(true, Ordering::Relaxed);
        let result = wait();
        self.idle.store(false, Ordering::Relaxed);
        result
    }

    /// From now on, the first signal stops work cleanly, and a second ends the program at once.
    pub fn stop_cleanly_on_signal(&self) -> Result<()> {
        let signals = [SIGINT, SIGTERM, SIGHUP];
        let listen = || {
            for signal in signals {
                for flag in [&self.signalled, &self.idle] {
                    signal_hook::flag::register_conditional_shutdown(
                        signal,
                        INTERRUPTED,
                        flag.clone(),
                    )?;
                }
                signal_hook::flag::register(signal, self.signalled.clone())?;
            }
            signal_hook::iterator::Signals::new(signals)
        };
        let mut incoming = listen().context("can't listen for signals")?;
        let cancel = self.cancel.clone();
        let progress = self.progress.clone();
        std::thread::spawn(move || {
            if incoming.forever().next().is_some() {
                cancel.cancel();
                std::thread::sleep(QUICK_STOP);
                progress.suspend(|| terminal::err(STILL_STOPPING));
            }
        });
        Ok(())
    }
}
