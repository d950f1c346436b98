//! How quickly the page answers, and what it takes to keep it.

use crate::support::{Served, World, fixture};
use crate::{Bound, Figure, faster, medians, timed, within};

const REPOSITORIES: usize = 10;
const TICKETS_IN_EACH: usize = 50;

/// Rewrites every other line of 10 files of 500 lines of Rust, which takes 5,000 changed lines.
const CHANGE: &str = r"sed -i '0~2s/first/second/' part-*.rs; git commit --quiet --all -m Change";
const SOURCE: &str = r#"for part in $(seq 10); do
    seq -f "pub fn item_%g(name: &str) -> String { format!(\"first {name} $part\") } // A remark." 500 >part-$part.rs
done"#;

pub fn serving() -> Vec<Figure> {
    let worlds: Vec<_> = (0..REPOSITORIES).map(|_| World::with_remote()).collect();
    for world in &worlds[1..] {
        fixture::waiting_locally(world, TICKETS_IN_EACH, 3);
    }
    let first = &worlds[0];
    first.sh(SOURCE);
    first.share();
    fixture::waiting_locally(first, TICKETS_IN_EACH, 3);
    first.person("T-1/slice-3", CHANGE);
    first.git("fetch --quiet");

    let dirs: Vec<_> = worlds.iter().flat_map(|it| it.dir.to_str()).collect();
    let served = Served::start(first, &[&dirs[..], &["--no-work"]].concat());
    let count_rows = || served.get("").matches("<li data-row>").count();
    crate::support::eventually("all are read", || {
        count_rows() == REPOSITORIES * TICKETS_IN_EACH
    });
    let status = || timed(|| worlds.iter().for_each(|it| _ = it.qrspi("status").ok())).0;
    let [inbox, status] = medians(5, [&|| timed(|| served.get("")).0, &status]);

    let review = "r/repo/T-1/slice-3";
    let page = served.get(review);
    assert!(page.matches("class=\"added\"").count() >= 2_500 && !page.contains("Next page"));
    let git = || first.command("git");
    let git_diff = || {
        first
            .run(git().args(["diff", "origin/T-1/slice-2", "origin/T-1/slice-3"]))
            .ok()
    };
    let [diff, git_diff] = medians(
        15,
        [&|| timed(|| served.get(review)).0, &|| timed(git_diff).0],
    );

    let id = first.git("rev-parse origin/T-1/slice-3:part-1.rs");
    assert!(
        served
            .get(&format!("r/repo/colors?path=part-1.rs&id={id}"))
            .contains("keyword")
    );
    let peak = first.sh(&format!(
        "awk '/VmHWM/ {{ print $2 }}' /proc/{}/status",
        served.id()
    ));
    vec![
        faster("the inbox of 500 tickets", inbox, ("status", status), 10.0),
        within("a diff of 5,000 lines", diff, ("git diff", git_diff), 10.0),
        Figure {
            what: "serving 10 repositories: MB".into(),
            value: peak.parse::<f64>().unwrap() * 1024.0 / 1e6,
            bound: Bound::AtMost(150.0),
        },
    ]
}
