//! A repository of 50,000 files.

use std::time::Duration;

use qrspi::model::{LayerName, Move, Restack, Span};
use qrspi_git::{RefUpdate, Repo};

use crate::support::World;
use crate::support::fixture::{self, Import};
use crate::tickets::Tickets;
use crate::{Figure, faster, medians, timed, within};

/// File number `index`, of 20 in each of 50 folders in each of 50 more.
fn file(index: usize, word: &str) -> (String, String) {
    let text = (0..20)
        .map(|line| format!("{word} line {line} of file {index}\n"))
        .collect();
    (
        format!("src/{}/{}/{index}.txt", index / 1000, index / 20 % 50),
        text,
    )
}

fn large() -> World {
    let world = World::new();
    let mut import = Import::default();
    import.commit(
        "refs/heads/main",
        Some("refs/heads/main^0"),
        (0..50_000).map(|index| file(index, "first")),
    );
    import.run(&world);
    // Git reads again each file that is as young as the index.
    world.sh("git config gc.auto 0; git reset --quiet --hard; sleep 1; git status; sync");
    world
}

/// How long git takes, with no shell around it, and what it prints.
fn git(world: &World, args: &str) -> (Duration, String) {
    let mut command = world.command("git");
    let (time, run) = timed(|| world.run(command.args(args.split(' '))));
    (time, run.ok().stdout)
}

pub fn restack() -> Vec<Figure> {
    let world = large();
    let mut import = Import::default();
    let branch = |layer: usize| format!("refs/heads/layer-{layer}");
    for layer in 1..=10 {
        let below = if layer == 1 {
            "refs/heads/main^0".into()
        } else {
            branch(layer - 1)
        };
        import.commit(
            &branch(layer),
            Some(&below),
            [file(layer * 4001, "changed")],
        );
    }
    import.commit(
        "refs/heads/moved",
        Some("refs/heads/main^0"),
        (0..20).map(|index| file(index * 2003 + 1, "moved")),
    );
    import.run(&world);
    world.git("switch --quiet --detach layer-10");
    let repo = Repo::open(&world.dir, &world.variables().into_iter().collect()).unwrap();
    let refs = repo.refs().unwrap();
    let tip = |layer: usize| {
        refs.get(&branch(layer))
            .or(refs.branch("main"))
            .unwrap()
            .clone()
    };
    let moves = (1..=10).map(|layer| Move {
        layer: LayerName::Slice(layer as u32),
        span: Span {
            base: tip(layer - 1),
            head: tip(layer),
        },
        content: tip(layer),
    });
    let onto = refs.branch("moved").unwrap().clone();
    let restack = Restack {
        onto,
        on: None,
        moves: moves.collect(),
        attempts_left: 0,
        reviewers: Vec::new(),
    };

    // Each turn starts from the same branches, with none of the objects that the last one wrote.
    let undo: String = (1..=10)
        .map(|layer| format!("update {} {}\n", branch(layer), tip(layer)))
        .collect();
    std::fs::write(world.path("undo"), undo).unwrap();
    let agreed = std::cell::OnceCell::new();
    let check_and_undo = |time: Duration| {
        let trees = world.git(&format!(
            "rev-parse {}",
            String::from_iter((1..=10).map(|layer| branch(layer) + "^{tree} "))
        ));
        assert_eq!(agreed.get_or_init(|| trees.clone()), &trees);
        world.git("merge-base --is-ancestor moved layer-1");
        world.git(&format!("switch --quiet --detach {}", tip(10)));
        world.git("update-ref --stdin <../undo");
        world.sh("git reflog expire --expire=now --all; rm -f .git/ORIG_HEAD");
        world.sh("git prune --expire=now; git status");
        time
    };
    let by_rebase = || {
        world.git("switch --quiet layer-10");
        check_and_undo(git(&world, "rebase --quiet --update-refs moved").0)
    };
    // Neither this nor qrspi's replay moves a ref: that is the push.
    let by_replay = || {
        let (time, updates) = git(&world, "replay --contained --onto moved main..layer-10");
        world.sh(&format!("printf '{updates}' | git update-ref --stdin"));
        check_and_undo(time)
    };
    let by_qrspi = || {
        let (time, moved) =
            timed(|| qrspi_persist::replay_stack(&repo.objects(), &restack, None).unwrap());
        let mut updates = Vec::new();
        for (index, (old, new)) in restack.moves.iter().zip(moved).enumerate() {
            updates.push(RefUpdate {
                name: branch(index + 1),
                old: Some(old.span.head.clone()),
                new: Some(new.span.head),
            });
        }
        repo.publish(&updates).unwrap();
        check_and_undo(time)
    };
    let [rebase, replay, ours] = medians(9, [&by_rebase, &by_replay, &by_qrspi]);
    let what = "restack 10 layers";
    vec![
        faster(what, ours, ("git rebase --update-refs", rebase), 20.0),
        within(what, ours, ("git replay", replay), 2.0),
    ]
}

pub fn status() -> Vec<Figure> {
    let world = large();
    fixture::waiting_locally(&world, 20, 3);
    world.sh("git add --all; git commit --quiet -m Tickets; sleep 1; git status");
    let ours = || {
        let (time, run) = timed(|| world.qrspi("status"));
        assert_eq!(
            run.ok().stdout.matches("slice-3 needs approval").count(),
            20
        );
        time
    };
    let [ours, baseline] = medians(15, [&ours, &|| git(&world, "status").0]);
    vec![within(
        "status of 20 tickets",
        ours,
        ("git status", baseline),
        3.0,
    )]
}

pub fn whole_ticket() -> Vec<Figure> {
    let world = large();
    let tickets = Tickets::new(&world);
    let ours = || tickets.land().time;
    let baseline = || {
        world.sh("sync");
        let (time, _) = git(&world, "worktree add --quiet --detach ../linked");
        world.git("worktree remove ../linked");
        time
    };
    let [ours, baseline] = medians(5, [&ours, &baseline]);
    vec![within(
        "a whole ticket",
        ours,
        ("git worktree add", baseline),
        2.0,
    )]
}
