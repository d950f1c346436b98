//! Opening and changing PRs, comments and reviews.

use std::time::Duration;

use qrspi_model::{ErrorKind, Forge, NewPr, NewReview, PrChange, PrState, ReviewState, Verdict};
use qrspi_sim::github::{Fault, Switches};

use crate::{World, new_pr, token};

#[test]
fn a_write_whose_outcome_is_unknown_is_not_sent_again() {
    let world = World::new();
    let pr = world.open("a", "main");
    for fault in [
        Fault::AppliesThenBadGateway,
        Fault::BadGateway,
        Fault::Errors,
    ] {
        world.hub.reset_counters();
        world.hub.fail("addComment", fault);
        assert_eq!(
            world.client.comment(&pr, None, "once").unwrap_err().kind,
            ErrorKind::Transient
        );
        assert_eq!(world.hub.counters().writes, 1);
    }
    assert_eq!(world.hub.pull(pr.number).comments.len(), 1);
}

#[test]
fn writes_are_paced() {
    let world = World::new();
    let pr = world.open("a", "main");
    let pause = Duration::from_millis(200);
    let client = world.client_with(|settings| settings.network.pause = Some(pause));
    let began = std::time::Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| client.comment(&pr, None, "hi").unwrap());
        }
    });
    assert!(began.elapsed() >= pause * 2);
}

#[test]
fn a_pending_review_is_not_read_and_not_replied_into() {
    let world = World::new();
    let pr = world.open("a", "main");
    world.alice().start_thread(pr.number, "a.txt", 1, "why?");
    world
        .hub
        .user("bot")
        .review(pr.number)
        .thread("a.txt", 1, "half a thought")
        .leave_pending();
    let before = world.hub.pull(pr.number);
    let read = world.whole(&pr);
    assert_eq!((read.reviews.len(), read.threads.len()), (1, 1));

    let error = world
        .client
        .comment(&pr, Some(&read.threads[0].id), "because")
        .unwrap_err();
    assert!(error.kind == ErrorKind::Failed && error.hint.unwrap().contains("pending review"));
    assert_eq!(world.hub.pull(pr.number), before);
}

#[test]
fn a_review_starts_a_thread_that_is_answered_and_resolved() {
    let world = World::new();
    let pr = world.open("a", "main");
    let alice = world.client_with(|settings| settings.auth = token(&world.alice().token()));
    let head = world.whole(&pr).head;
    let at = Some(("a.txt".into(), 1));
    let review = NewReview {
        verdict: Verdict::RequestChanges,
        head,
        body: "why?".into(),
        at,
    };
    assert_eq!(
        world.client.review(&pr, &review).unwrap_err().kind,
        ErrorKind::Refused
    );
    alice.review(&pr, &review).unwrap();
    let thread = world.whole(&pr).threads.remove(0).id;
    world.client.comment(&pr, Some(&thread), "because").unwrap();
    alice.resolve_thread(&pr, &thread).unwrap();

    let read = world.whole(&pr);
    assert_eq!(read.reviews[0].state, ReviewState::ChangesRequested);
    assert!(read.threads[0].resolved && read.threads[0].comments[1].author.is_viewer);
}

#[test]
fn review_requests_add_up_and_pass_over_the_author() {
    let world = World::new();
    world.hub.add_team("core", &["alice", "bob"]);
    let pr = world.open("a", "main");
    world
        .client
        .request_review(&pr, &["alice".into(), "Bot".into()])
        .unwrap();
    world
        .client
        .request_review(&pr, &["acme/core".into()])
        .unwrap();
    world.client.request_review(&pr, &["bot".into()]).unwrap();
    assert_eq!(world.whole(&pr).unnamed_requests, 2);
}

#[test]
fn each_change_is_made_even_in_a_native_stack() {
    let world = World::new();
    let a = world.open("a", "main");
    let b = world.open("b", "a");
    let body = format!("{}\n<!-- end -->", "é".repeat(70_000));
    for change in [
        PrChange::Body(body),
        PrChange::Draft(true),
        PrChange::Close,
        PrChange::Close,
    ] {
        if change == PrChange::Draft(true) {
            world.alice().stack(&[a.number, b.number]);
        }
        world.client.update(&b, &change).unwrap();
    }
    let read = world.whole(&b);
    assert!(read.state == PrState::Closed && read.draft && read.body.ends_with("<!-- end -->"));

    world.client.update(&b, &PrChange::Reopen).unwrap();
    world.client.update(&b, &PrChange::Draft(false)).unwrap();
    world.alice().stack(&[a.number, b.number]);
    world
        .client
        .update(&b, &PrChange::Base("main".into()))
        .unwrap();
    let read = world.whole(&b);
    assert!(read.is_open() && !read.draft && read.base == "main" && read.native_stack.is_empty());
}

#[test]
fn a_pr_opens_despite_a_lagging_branch_or_a_plan_without_drafts() {
    let world = World::new();
    world.hub.set_switches(Switches {
        drafts: false,
        ..Switches::default()
    });
    world.hub.seed_branches(&[("a", "main")]);
    world.hub.fail("createPullRequest", Fault::BranchMissing);
    world
        .client
        .open(&NewPr {
            draft: true,
            ..new_pr("a", "main")
        })
        .unwrap();
    assert_eq!(
        world.client.open(&new_pr("a", "main")).unwrap_err().kind,
        ErrorKind::Refused
    );
    assert_eq!(world.hub.pulls().len(), 1);
}
