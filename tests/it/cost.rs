//! How often qrspi goes to the remote, and starts git. These are counts, and the same on any machine.

use qrspi::model::{LayerName, LineComment, Verdict};

use crate::support::{GitCalls, Hub, World};

/// What T-1 costs from selected to landed, with its three reviews.
fn whole_ticket(world: &World, slices: u32) -> GitCalls {
    world.slices(slices);
    let calls = world.git_calls(|| world.finish());
    assert_eq!(world.runs().len() as u32, 7 + slices);
    println!(
        "{slices} slices: {} of {}",
        calls.round_trips(),
        calls.processes()
    );
    calls
}

fn assert_whole_ticket_is_cheap(small: &World, large: &World) {
    let of_two = whole_ticket(small, 2);
    assert!(of_two.round_trips() <= 40, "{of_two:?}");
    assert!(of_two.processes() <= 150, "{of_two:?}");
    let of_five = whole_ticket(large, 5);
    assert!(
        of_five.round_trips() <= of_two.round_trips() + 3 * 3,
        "{of_five:?}"
    );
}

#[test]
fn a_ticket_on_the_local_forge_takes_40_round_trips_and_3_for_each_further_slice() {
    assert_whole_ticket_is_cheap(&World::with_remote(), &World::with_remote());
}

#[test]
fn a_ticket_on_github_takes_40_round_trips_and_3_for_each_further_slice() {
    assert_whole_ticket_is_cheap(&Hub::new(), &Hub::new());
}

fn assert_50_comments_are_cheap(world: &World) {
    world.reach("design");
    let comment = |number: u32| LineComment {
        path: ".qrspi/T-1/design.md".into(),
        line: 1 + number % 5,
        body: format!("Comment {number}"),
    };
    let review = qrspi::WholeReview {
        layer: LayerName::Design,
        head: world.layer("design")["head"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap(),
        verdict: Verdict::Comment,
        message: String::new(),
        comments: (0..50).map(comment).collect(),
        replies: Vec::new(),
        resolved: Vec::new(),
        discards: Vec::new(),
    };
    let mut reviewer = world.clone();
    reviewer.env.extend(world.reviewer_env.clone());
    let engine = reviewer.builder().build().unwrap();
    engine
        .send_review(&"T-1".parse().unwrap(), &review)
        .unwrap();

    let calls = world.git_calls(|| world.work_until("review"));
    assert_eq!(world.posted("design").len(), 50);
    println!("50 comments: {}", calls.round_trips());
    assert!(calls.round_trips() <= 6, "{calls:?}");
}

#[test]
fn answering_50_comments_on_the_local_forge_takes_6_round_trips() {
    assert_50_comments_are_cheap(&World::with_remote());
}

#[test]
fn answering_50_comments_on_github_takes_6_round_trips() {
    assert_50_comments_are_cheap(&Hub::new());
}

#[test]
fn only_trunk_and_the_tickets_own_branches_are_fetched() {
    let world = World::quick();
    world.git("push --quiet origin main:refs/heads/other/work");
    world.work_until("review");
    let other = world.clone_with("");
    other.qrspi("status").ok();
    other.qrspi("batch").ok();
    for clone in [&world, &other] {
        let list = "for-each-ref --format='%(refname:lstrip=4)' refs/qrspi/mirror/heads";
        assert_eq!(clone.git(list), "T-1/slice-1\nmain");
    }
}

#[test]
fn a_ticket_whose_branches_are_named_another_way_is_still_found() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nbranch = 'agents/{ticket}/{layer}'");
    world.work_until("review");
    let head = world.layer("slice-1")["head"].clone();
    for command in ["status --json", "status T-1 --json"] {
        let status = world.clone_with("").qrspi(command).ok().json();
        assert_eq!(status[0]["reason"], "review", "{status}");
        assert_eq!(status[0]["layers"][0]["head"], head);
    }
}

#[test]
fn a_sweep_follows_a_default_branch_that_has_changed_since_the_last() {
    let world = World::quick();
    world.qrspi("status").ok();
    world.git("push --quiet origin main:refs/heads/next");
    world.git("-C ../origin.git symbolic-ref HEAD refs/heads/next");
    world.qrspi("batch").ok();
    let status = world.qrspi("status T-1").ok();
    assert!(status.stdout.contains("\n  next\n"), "{status}");
}

#[test]
fn a_blocker_that_another_clone_has_landed_holds_nothing_back() {
    let world = World::quick();
    world.ticket("T-2", "blocked_by: [T-1]");
    world.share();
    world.work_until("review");
    world.qrspi("status").ok();
    world.clone_with("").finish();
    world.qrspi("work T-2").ok();
    assert_eq!(world.runs(), ["fix-1", "fix-1"]);
}

#[test]
fn a_stale_copy_of_a_branch_is_not_in_the_way_of_one_under_its_name() {
    let world = World::quick();
    world.ticket("T-10", "");
    world.share();
    world.git("push --quiet origin main:refs/heads/T-10");
    world.work_until("review");
    world.git("push --quiet origin :T-10");
    world.clone_with("").qrspi("work T-10").ok();
    let status = world.qrspi("status T-10 --json").ok().json();
    assert_eq!(status[0]["reason"], "review");
}

#[test]
fn offline_a_ticket_whose_branches_were_never_fetched_is_not_called_closed() {
    let world = World::quick();
    world.ticket("T-10", "");
    world.share();
    world.work_until("review");
    world.clone_with("").qrspi("work T-10").ok();
    world.work_until("review");
    world.sh("mv ../origin.git ../gone.git");
    world
        .qrspi("status T-10")
        .fails(1, "this clone has not fetched all of T-10");
    assert!(world.next().starts_with("review:"));
}
