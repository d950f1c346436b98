//! Single stories: the holes that a simple gate has, solo use, approvals that the forge moves, and
//! merges by hand.

use qrspi_model::{Cause, LayerName, Lost, Reason};
use qrspi_sim::world::Event::{Calm, Minutes, On, Says, Seconds, SwitchClone, TrunkMoves, Work};
use qrspi_sim::world::Person::{Alice, Bob, Me};
use qrspi_sim::world::{AgentMood, Deed, Event, Fault, Host, Method, Person, Say, Settings, World};

use crate::properties::land;

const DESIGN: usize = 0;
const PLAN: usize = 1;
const SLICE_1: usize = 2;
const SLICE_2: usize = 3;

fn play(world: &mut World, events: &[Event]) {
    events.iter().for_each(|event| world.happen(*event));
}

/// The design awaits review.
fn designed(settings: Settings) -> World {
    let mut world = World::new(settings);
    play(&mut world, &[Work, Minutes]);
    world
}

fn solo() -> World {
    designed(Settings {
        host: Host::Solo,
        ..Settings::default()
    })
}

/// Everything is built and approved, and the next run would land it.
fn approved(settings: Settings) -> World {
    let mut world = designed(settings);
    for layer in [DESIGN, PLAN] {
        play(
            &mut world,
            &[Says(layer, Alice, Say::Approve), Work, Minutes],
        );
    }
    play(
        &mut world,
        &[
            Says(SLICE_1, Alice, Say::Approve),
            Says(SLICE_2, Alice, Say::Approve),
            Seconds(1),
        ],
    );
    assert_eq!(next(&world), "test");
    world
}

fn next(world: &World) -> &'static str {
    qrspi_resolver::resolve(&world.snapshot()).action.name()
}

/// What the ticket waits for, having started no agent and merged nothing.
#[track_caller]
fn held_by(world: &mut World) -> Vec<Cause> {
    let before = (world.agent_runs(), world.snapshot().trunk);
    play(world, &[Work, Minutes]);
    let wait = world.work().expect("nothing crashes");
    assert_eq!((world.agent_runs(), world.snapshot().trunk), before);
    wait.causes
}

#[track_caller]
fn assert_needs_approval(world: &mut World, name: LayerName, why: Option<Lost>) {
    let causes = held_by(world);
    let right = matches!(&causes[..], [Cause::NeedsApproval { layer, lost, .. }] if (*layer, *lost) == (name, why));
    assert!(right, "{causes:?}");
}

#[test]
fn approved_slices_do_not_land_on_a_design_whose_approval_was_dismissed() {
    let mut world = approved(Settings::default());
    world.happen(On(DESIGN, Deed::Dismiss(Alice)));
    assert_needs_approval(&mut world, LayerName::Design, None);
}

#[test]
fn approved_slices_do_not_land_on_a_plan_with_no_pr() {
    let mut snapshot = approved(Settings::default()).snapshot();
    snapshot.layers[PLAN].pr = None;
    snapshot.record.as_mut().unwrap().ledger.layers[PLAN].pr = None;
    assert_eq!(qrspi_resolver::resolve(&snapshot).action.name(), "submit");
}

#[test]
fn a_slice_rewritten_after_its_approval_needs_a_new_one() {
    let mut world = approved(Settings::default());
    // The run between only sums it up again.
    play(&mut world, &[On(SLICE_2, Deed::Amend), Work]);
    assert_needs_approval(&mut world, LayerName::Slice(2), Some(Lost::Changed));
}

#[test]
fn a_rebuilt_branch_does_not_inherit_the_approval_of_its_closed_pr() {
    let mut world = approved(Settings::default());
    play(
        &mut world,
        &[Says(DESIGN, Alice, Say::RequestChanges), Work, Minutes],
    );
    play(&mut world, &[Says(DESIGN, Alice, Say::Approve), Work]);
    assert_needs_approval(&mut world, LayerName::Plan, None);
}

#[test]
fn a_merged_slice_whose_branch_is_gone_is_not_built_again() {
    let mut world = approved(Settings {
        auto_delete: true,
        ..Settings::default()
    });
    let runs = world.agent_runs();
    play(
        &mut world,
        &[DESIGN, PLAN, SLICE_1].map(|layer| On(layer, Deed::Merge(Method::Merge))),
    );
    assert_eq!(world.snapshot().layers[SLICE_1].branch, None);
    land(&mut world);
    assert_eq!(world.agent_runs(), runs);
}

#[test]
fn a_plan_that_does_not_parse_lands_nothing() {
    let mut world = approved(Settings::default());
    play(
        &mut world,
        &[On(PLAN, Deed::Replan(0)), Says(PLAN, Alice, Say::Approve)],
    );
    assert!(
        held_by(&mut world)
            .iter()
            .any(|cause| matches!(cause, Cause::PlanUnreadable { .. }))
    );
}

#[test]
fn a_partial_read_neither_lands_nor_answers_an_outstanding_comment() {
    let mut world = approved(Settings::default());
    play(
        &mut world,
        &[
            Says(SLICE_1, Bob, Say::Comment),
            On(SLICE_1, Deed::Unread(false)),
        ],
    );
    assert_eq!(held_by(&mut world)[0].reason(), Reason::Incomplete);
    world.happen(Calm);
    assert_eq!(next(&world), "revise");
}

#[test]
fn a_fresh_clone_carries_on() {
    let mut world = designed(Settings::default());
    world.happen(SwitchClone);
    assert_needs_approval(&mut world, LayerName::Design, None);
    world.happen(Says(DESIGN, Alice, Say::Approve));
    assert_eq!(next(&world), "plan");
}

#[test]
fn one_reply_does_not_answer_two_comments() {
    let mut world = designed(Settings::default());
    play(
        &mut world,
        &[
            Says(DESIGN, Alice, Say::Comment),
            Event::WorkOnce,
            Says(DESIGN, Bob, Say::Comment),
            Work,
        ],
    );
    assert_eq!(world.assert_each_answered_once(), 2);
}

#[test]
fn a_solo_author_approves_with_a_review_or_by_naming_the_head() {
    for say in [Say::Approve, Say::SlashApprove] {
        let mut world = solo();
        world.happen(Says(DESIGN, Me, say));
        assert_eq!(next(&world), "plan");
    }
}

#[test]
fn a_solo_comment_that_names_no_head_approves_nothing() {
    let mut world = solo();
    world.happen(Says(DESIGN, Me, Say::SlashApproveNoHead));
    assert_needs_approval(&mut world, LayerName::Design, Some(Lost::NoHead));
}

#[test]
fn an_edited_solo_approval_is_dismissed() {
    let mut world = solo();
    play(
        &mut world,
        &[
            Says(DESIGN, Me, Say::Approve),
            On(DESIGN, Deed::EditVerdict(Me)),
        ],
    );
    assert_needs_approval(&mut world, LayerName::Design, None);
}

#[test]
fn an_edited_solo_change_request_stands() {
    let mut world = solo();
    play(
        &mut world,
        &[
            Says(DESIGN, Me, Say::RequestChanges),
            On(DESIGN, Deed::EditVerdict(Me)),
            Work,
        ],
    );
    world.happen(Says(DESIGN, Alice, Say::Approve));
    assert!(matches!(
        &held_by(&mut world)[..],
        [Cause::ChangesRequested { answered: true, .. }]
    ));
}

#[test]
fn a_slash_command_is_no_verdict_unless_solo_is_set() {
    let mut world = designed(Settings {
        host: Host::Shared,
        ..Settings::default()
    });
    play(&mut world, &[Says(DESIGN, Me, Say::Approve), Work, Minutes]);
    assert!(held_by(&mut world).contains(&Cause::SelfReview {
        layer: LayerName::Design
    }));
}

#[test]
fn an_approval_that_the_forge_moved_to_other_content_does_not_count() {
    for delay in [0, 5] {
        let mut world = designed(Settings {
            moves_approvals: true,
            ..Settings::default()
        });
        play(
            &mut world,
            &[
                Says(DESIGN, Alice, Say::Approve),
                Seconds(delay),
                On(DESIGN, Deed::Amend),
            ],
        );
        assert_needs_approval(&mut world, LayerName::Design, Some(Lost::Changed));
    }
}

#[test]
fn an_approval_that_the_forge_moved_to_the_same_content_counts() {
    for deed in [Deed::Rebase, Deed::UpdateBranch] {
        let mut world = designed(Settings {
            moves_approvals: true,
            ..Settings::default()
        });
        play(
            &mut world,
            &[
                Says(DESIGN, Alice, Say::Approve),
                TrunkMoves,
                Seconds(5),
                On(DESIGN, deed),
            ],
        );
        assert_eq!(next(&world), "plan");
    }
}

#[test]
fn a_solo_comment_that_names_no_head_lifts_no_change_request() {
    let mut world = solo();
    play(
        &mut world,
        &[Says(DESIGN, Me, Say::RequestChanges), Work, Minutes],
    );
    play(
        &mut world,
        &[
            Says(DESIGN, Me, Say::SlashApproveNoHead),
            Says(DESIGN, Alice, Say::Approve),
        ],
    );
    assert!(matches!(
        &held_by(&mut world)[..],
        [Cause::ChangesRequested { .. }]
    ));
}

#[test]
fn of_two_solo_verdicts_in_one_second_the_stricter_stands() {
    let mut world = solo();
    play(
        &mut world,
        &[
            Says(DESIGN, Me, Say::SlashApprove),
            Says(DESIGN, Me, Say::RequestChanges),
        ],
    );
    world.happen(Says(DESIGN, Alice, Say::Approve));
    assert_eq!(next(&world), "revise");
}

#[test]
fn an_unlisted_bot_does_not_reach_a_prompt_by_copying_the_marker() {
    let mut world = designed(Settings::default());
    play(
        &mut world,
        &[
            Says(DESIGN, Alice, Say::Thread),
            Says(DESIGN, Person::UnlistedBot, Say::ForgedReply),
        ],
    );
    world.happen(Says(DESIGN, Bob, Say::Reply));
    let decision = serde_json::to_string(&qrspi_resolver::resolve(&world.snapshot())).unwrap();
    assert!(
        decision.contains("Why?") && !decision.contains("Done."),
        "{decision}"
    );
}

#[test]
fn a_restack_keeps_its_approvals() {
    let mut world = approved(Settings {
        moves_approvals: true,
        ..Settings::default()
    });
    world.happen(TrunkMoves);
    (0..5).for_each(|_| play(&mut world, &[Work, Minutes]));
    assert!(world.is_done());
}

#[test]
fn a_slice_merged_into_a_dead_branch_gets_a_new_pr_though_the_plan_does_not_parse() {
    let mut world = approved(Settings::default());
    play(
        &mut world,
        &[PLAN, SLICE_1].map(|layer| On(layer, Deed::Merge(Method::Merge))),
    );
    play(&mut world, &[On(SLICE_2, Deed::Replan(0)), Work]);
    assert!(
        world.snapshot().layers[SLICE_1]
            .pr
            .as_ref()
            .unwrap()
            .is_open()
    );
}

#[test]
fn a_slice_is_not_begun_without_a_layer_that_landed_out_of_turn() {
    let mut world = designed(Settings::default());
    play(
        &mut world,
        &[
            Says(DESIGN, Alice, Say::Approve),
            Work,
            Minutes,
            Says(PLAN, Alice, Say::Approve),
        ],
    );
    play(
        &mut world,
        &[Event::Fault(Fault::Agent(AgentMood::Fails)), Work],
    );
    world.happen(On(PLAN, Deed::MergeOutOfTurn(Method::Squash)));
    land(&mut world);
}

#[test]
fn a_stack_merged_bottom_up_into_dead_branches_still_lands() {
    let mut world = approved(Settings::default());
    let runs = world.agent_runs();
    play(
        &mut world,
        &[DESIGN, PLAN, SLICE_1, SLICE_2].map(|layer| On(layer, Deed::Merge(Method::Merge))),
    );
    land(&mut world);
    assert_eq!(world.agent_runs(), runs);
}

#[test]
fn a_change_request_stands_though_it_begins_with_a_marker() {
    let mut world = approved(Settings::default());
    world.happen(Says(SLICE_1, Bob, Say::RequestChanges));
    let mut snapshot = world.snapshot();
    let review = snapshot.layers[SLICE_1]
        .pr
        .as_mut()
        .unwrap()
        .reviews
        .last_mut()
        .unwrap();
    review.comment.body = qrspi_model::marked("pasted", "This answer is wrong.");
    assert_eq!(qrspi_resolver::resolve(&snapshot).action.name(), "revise");
}

#[test]
fn an_approval_that_the_forge_moved_twice_in_its_own_second_does_not_count() {
    let mut world = designed(Settings {
        moves_approvals: true,
        ..Settings::default()
    });
    play(&mut world, &[Says(DESIGN, Alice, Say::Approve), TrunkMoves]);
    play(
        &mut world,
        &[On(DESIGN, Deed::Amend), On(DESIGN, Deed::UpdateBranch)],
    );
    assert_needs_approval(&mut world, LayerName::Design, Some(Lost::Changed));
}
