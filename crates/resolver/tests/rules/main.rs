//! Each rule of the resolver by itself: a plain stack, one fact changed, and the exact answer.

mod apply;
mod building;
mod case;
mod checks;
mod landing;
mod requests;
mod rework;
mod submit;
mod verdicts;
mod waits;
