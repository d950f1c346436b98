//! Many tickets in flight, written straight into git, since running each would take minutes.

use std::fmt::Write;

use qrspi::model::{
    LayerName, Ledger, NewPr, NewReview, PrRef, Revision, Span, Stage, TicketId, Timestamp, Verdict,
};
use qrspi_sim::github::GitHub;

use super::World;

/// A stream for `git fast-import`.
#[derive(Default)]
pub struct Import(String);

impl Import {
    /// Adds a commit to `name` that writes `files`, on top of `from` if there is one.
    pub fn commit(
        &mut self,
        name: &str,
        from: Option<&str>,
        files: impl IntoIterator<Item = (String, String)>,
    ) {
        write!(
            self.0,
            "commit {name}\ncommitter Dev <dev@example.com> 1700000000 +0000\ndata 4\nmade\n"
        )
        .unwrap();
        from.into_iter()
            .for_each(|from| writeln!(self.0, "from {from}").unwrap());
        for (path, text) in files {
            write!(
                self.0,
                "M 100644 inline {path}\ndata {}\n{text}\n",
                text.len()
            )
            .unwrap();
        }
    }

    pub fn run(self, world: &World) {
        std::fs::write(world.path("import"), self.0).unwrap();
        world.git(&format!(
            "-C {} fast-import --quiet <{}",
            world.origin,
            world.path("import").display()
        ));
    }
}

/// Makes the branches of T-1 to T-`count`, of `slices` slices each, and gives ledgers that lack
/// only their PRs.
pub fn stacks(world: &World, count: usize, slices: u32) -> Vec<Ledger> {
    let layers = || {
        [LayerName::Design, LayerName::Plan]
            .into_iter()
            .chain((1..=slices).map(LayerName::Slice))
    };
    let tickets: Vec<TicketId> = (1..=count)
        .map(|number| format!("T-{number}").parse().unwrap())
        .collect();
    let plan: String = (1..=slices)
        .map(|slice| format!("## Slice {slice}: Part\n\nDone when: `true`\n\n"))
        .collect();
    let pipeline: qrspi::model::Pipeline =
        serde_json::from_value(world.qrspi("status T-1 --snapshot").ok().json()["pipeline"].take())
            .unwrap();
    let mut import = Import::default();
    for ticket in &tickets {
        world.ticket(&ticket.to_string(), "");
        let mut below = "refs/heads/main^0".to_owned();
        for layer in layers() {
            let branch = format!("refs/heads/{}", ticket.branch(layer));
            import.commit(
                &branch,
                Some(&below),
                [(ticket.artifact(&format!("{layer}.md")), plan.clone())],
            );
            below = branch;
        }
    }
    import.run(world);

    let refs = world.refs();
    let tips: std::collections::BTreeMap<_, _> = refs
        .lines()
        .filter_map(|line| line.split_once("\trefs/heads/"))
        .map(|(oid, name)| (name, oid))
        .collect();
    let tip = |branch: &str| tips[branch].parse::<qrspi::model::Oid>().unwrap();
    let ledger = |ticket: TicketId| {
        let mut ledger = Ledger {
            begun: Stage::Implement,
            ..Ledger::new(ticket.clone(), "main".into(), pipeline.clone())
        };
        let mut base = tip("main");
        let mut on = None;
        for layer in layers() {
            let head = tip(&ticket.branch(layer));
            let revision = Revision {
                span: Span {
                    base,
                    head: head.clone(),
                },
                content: head.clone(),
                on,
                at: Timestamp(0),
                foreign: false,
            };
            let steps = pipeline.steps(layer.stage()).iter().chain(&pipeline.finish);
            let steps = steps.map(|step| step.name.clone()).collect();
            ledger.layers.push(qrspi::model::Layer {
                steps,
                revisions: vec![revision],
                ..qrspi::model::Layer::new(layer)
            });
            base = head;
            on = Some(layer);
        }
        ledger
    };
    tickets.into_iter().map(ledger).collect()
}

/// Stores `ledgers` under `refs/qrspi/<folder>/`.
pub fn store(world: &World, folder: &str, ledgers: &[Ledger]) {
    let mut import = Import::default();
    for ledger in ledgers {
        let file = (
            "ledger.json".to_owned(),
            serde_json::to_string(ledger).unwrap(),
        );
        import.commit(
            &format!("refs/qrspi/{folder}/{}", ledger.ticket),
            None,
            [file],
        );
    }
    import.run(world);
}

/// `count` tickets whose design and plan are approved and whose slices wait. One PR in ten has an
/// answered thread.
pub fn waiting_on_github(world: &World, gh: &GitHub, count: usize) {
    let mut ledgers = stacks(world, count, 3);
    let dev = gh.user("dev");
    let reviewer = gh.user("reviewer");
    gh.seed(|| {
        for Ledger {
            ticket,
            layers,
            handled,
            heard,
            ..
        } in &mut ledgers
        {
            let mut base = "main".to_owned();
            for layer in layers {
                let branch = ticket.branch(layer.name);
                let number = dev.open(&branch, &base);
                if layer.name.slice().is_none() {
                    reviewer.approve(number);
                } else if number.is_multiple_of(10) {
                    let thread = reviewer.start_thread(
                        number,
                        &ticket.artifact(&format!("{}.md", layer.name)),
                        1,
                        "Why?",
                    );
                    dev.reply(thread, "<!-- qrspi:reply -->\nBecause.");
                    let asked = qrspi::model::FeedbackId(format!(
                        "note-{}",
                        gh.pull(number).threads[0].comments[0].id
                    ));
                    handled.insert(asked.clone());
                    heard.insert(asked);
                }
                layer.pr = Some(PrRef {
                    number,
                    id: Some(format!("PR_{number}")),
                    url: None,
                });
                base = branch;
            }
        }
    });
    store(world, "open", &ledgers);
}

/// `count` tickets on the local forge, whose design and plan are approved and whose slices wait.
pub fn waiting_locally(world: &World, count: usize, slices: u32) {
    let mut ledgers = stacks(world, count, slices);
    let engine = world.builder().build().unwrap();
    engine.gather(qrspi::Scope::Only(&[])).unwrap();
    let forge = engine.forge();
    for Ledger { ticket, layers, .. } in &mut ledgers {
        let mut base = "main".to_owned();
        for layer in layers {
            let head = ticket.branch(layer.name);
            let pr = forge
                .open(&NewPr {
                    head: head.clone(),
                    base,
                    title: head.clone(),
                    body: String::new(),
                    draft: false,
                })
                .unwrap();
            if layer.name.slice().is_none() {
                let head = layer.revisions[0].span.head.clone();
                forge
                    .review(
                        &pr,
                        &NewReview {
                            verdict: Verdict::Approve,
                            head,
                            body: String::new(),
                            at: None,
                        },
                    )
                    .unwrap();
            }
            layer.pr = Some(pr);
            base = head;
        }
    }
    store(world, "open", &ledgers);
}
