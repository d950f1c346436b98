//! Each rule of the resolver by itself: a plain stack, one fact changed, and the exact answer.

mod amending;
mod apply;
mod building;
mod cancellation;
mod case;
mod checks;
mod landing;
mod requests;
mod rework;
mod steering;
mod submit;
mod testing;
mod trunk_rules;
mod verdicts;
mod waits;
mod whole;
