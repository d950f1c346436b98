//! Judges a ticket's reviews, before any rule is tried.

use qrspi_model::{Ledger, Snapshot};

use crate::review::trunk_rules;
use crate::stack::Stack;

/// The ticket's stack. While a landing is offered, its top layer is held to trunk's rules too.
pub(crate) fn judge<'a>(snapshot: &'a Snapshot, ledger: &'a Ledger) -> Stack<'a> {
    let mut stack = Stack::of_layers(snapshot, ledger);
    let offered = stack.offered();
    if let Some(cause) = offered.and_then(|offered| trunk_rules::shortfall(&stack, offered))
        && let Some(top) = stack.layers.iter_mut().rfind(|layer| layer.is_live())
    {
        top.causes.push(cause);
    }
    stack
}
