//! Crashes, races and generated histories. Each test is a seeded sample, unless `scripts/soak` asks
//! for all of it.

mod crashes;
mod fuse;
mod gitlab;
mod histories;
mod overtaken;
mod races;
mod torn_reads;
mod witness;

fn is_soak() -> bool {
    std::env::var_os("SOAK").is_some()
}

/// How many cases are run at once. Each spends part of its time waiting.
fn threads() -> usize {
    if is_soak() {
        5 * std::thread::available_parallelism().map_or(1, usize::from)
    } else {
        2
    }
}
