//! The state of one GraphQL request, and the faults that are injected into it.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};

use super::cost::Cost;
use super::values::{Object, Resolved};
use crate::github::Token;
use crate::github::faults::{Fault, Injected};
use crate::github::service::accounts::Allowance;
use crate::github::service::{Answer, Refusal, Service};
use crate::github::tokens::Need;

/// One request.
pub struct Context<'a> {
    pub service: RefCell<&'a mut Service>,
    /// Tells this request from others.
    pub request: u64,
    pub viewer: &'a str,
    pub token: Token,
    pub allowance: Allowance,
    pub cost: Cost,
    pub injected: Option<Injected>,
    pub field_failed: Cell<bool>,
    /// Errors that don't make the whole of their field null.
    pub errors: RefCell<Vec<Value>>,
}

/// What a read sees: the service, as one request finds it.
pub struct View<'a, 's> {
    pub service: &'a Service,
    pub context: &'a Context<'s>,
}

impl View<'_, '_> {
    /// `object`, if the token has what it needs.
    pub fn if_granted(&self, need: Need, object: Object) -> Resolved {
        match self.context.token.check(need) {
            Ok(()) => object.into(),
            Err(refusal) => Resolved::Forbidden(refusal),
        }
    }
}

impl Context<'_> {
    pub fn view<T>(&self, read: impl FnOnce(&View<'_, '_>) -> T) -> T {
        read(&View {
            service: &self.service.borrow(),
            context: self,
        })
    }

    pub fn has_fault(&self, fault: &Fault) -> bool {
        self.injected
            .as_ref()
            .is_some_and(|injected| injected.fault == *fault)
    }

    pub fn report(&self, path: Value, Refusal { kind, message }: Refusal) {
        self.errors
            .borrow_mut()
            .push(json!({"type": kind, "path": path, "message": message}));
    }

    /// Fails if a fault is aimed at `field`.
    pub fn fail_injected(&self, field: &str) -> Answer<()> {
        let Some(injected) = &self.injected else {
            return Ok(());
        };
        if injected.target != field && injected.target != "*" {
            return Ok(());
        }
        match injected.fault {
            Fault::PartialData if !self.field_failed.get() => {
                self.field_failed.set(true);
                Err(Refusal::new(
                    "RESOURCE_LIMITS_EXCEEDED",
                    "Resource limits for this query exceeded.",
                ))
            }
            Fault::Forbidden => Err(Refusal::new(
                "FORBIDDEN",
                "Resource not accessible by integration",
            )),
            _ => Ok(()),
        }
    }
}
