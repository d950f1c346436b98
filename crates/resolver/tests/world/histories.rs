//! Generated settings and histories.

use proptest::prelude::*;
use proptest::sample::select;
use qrspi_model::{ChangeRequestMode, CheckState, LandingMode};
use qrspi_sim::world::{
    AgentMood, Approvers, Ci, Deed, Event, Fault, Host, Method, Person, Say, Settings, Shape,
    Tracking,
};

/// The default pipeline half of the time, and otherwise any.
fn shape() -> impl Strategy<Value = Shape> {
    let any = (
        0..3usize,
        0..3usize,
        1..4usize,
        0..2usize,
        any::<[bool; 2]>(),
        any::<bool>(),
    );
    let any = any.prop_map(|(design, plan, slice, finish, deferred, gated)| Shape {
        design,
        plan,
        slice,
        finish,
        deferred,
        gated,
    });
    prop_oneof![Just(Shape::default()), any]
}

pub fn settings() -> impl Strategy<Value = Settings> {
    let host = select(
        &[
            Host::Bot,
            Host::Bot,
            Host::Shared,
            Host::Solo,
            Host::Solo,
            Host::Local,
        ][..],
    );
    let approvers = select(
        &[
            Approvers::Anyone,
            Approvers::Anyone,
            Approvers::Named,
            Approvers::Team,
        ][..],
    );
    let ci = select(&[Ci::Absent, Ci::Optional, Ci::Required, Ci::TrunkOnly][..]);
    let method = select(&[Method::Merge, Method::Squash][..]);
    let flags = proptest::array::uniform8(proptest::bool::weighted(0.35));
    let landing = select(&[LandingMode::Whole, LandingMode::Whole, LandingMode::Layers][..]);
    let change_request = select(
        &[
            ChangeRequestMode::Reset,
            ChangeRequestMode::Reset,
            ChangeRequestMode::Amend,
        ][..],
    );
    (
        host,
        shape(),
        approvers,
        ci,
        method,
        landing,
        change_request,
        flags,
    )
        .prop_map(
            |(host, shape, approvers, ci, method, landing, change_request, flags)| {
                let [
                    two_approvals,
                    trusts_linter,
                    moves_approvals,
                    dismisses_stale,
                    rest @ ..,
                ] = flags;
                let [up_to_date, auto_delete, queue, native_stack] = rest;
                Settings {
                    host,
                    shape,
                    two_approvals,
                    approvers,
                    trusts_linter,
                    ci,
                    method,
                    moves_approvals,
                    dismisses_stale,
                    up_to_date,
                    auto_delete,
                    queue,
                    native_stack,
                    landing,
                    change_request,
                }
                .coherent()
            },
        )
}

const SAYINGS: &[Say] = &[
    Say::Approve,
    Say::Approve,
    Say::ApproveOldHead,
    Say::RequestChanges,
    Say::Comment,
    Say::Remark,
    Say::Thread,
    Say::Reply,
    Say::SlashApprove,
    Say::SlashApproveNoHead,
    Say::ForgedMarker,
    Say::ForgedReply,
];

const DEEDS: &[Deed] = &[
    Deed::Dismiss(Person::Alice),
    Deed::Dismiss(Person::Bob),
    Deed::EditVerdict(Person::Me),
    Deed::EditVerdict(Person::Alice),
    Deed::EditComment,
    Deed::Resolve(true),
    Deed::Resolve(false),
    Deed::Edit,
    Deed::EditClashing,
    Deed::Amend,
    Deed::Amend,
    Deed::Rewind,
    Deed::Rebase,
    Deed::UpdateBranch,
    Deed::Replan(0),
    Deed::Replan(1),
    Deed::Replan(3),
    Deed::ClashOnTrunk,
    Deed::BreakOnTrunk,
    Deed::BreakOnTrunk,
    Deed::Merge(Method::Merge),
    Deed::Merge(Method::Merge),
    Deed::Merge(Method::Squash),
    Deed::Merge(Method::Squash),
    Deed::Retarget,
    Deed::MergeOutOfTurn(Method::Merge),
    Deed::MergeOutOfTurn(Method::Squash),
    Deed::Close,
    Deed::Reopen,
    Deed::DeleteBranch,
    Deed::Draft(true),
    Deed::CheckOut,
    Deed::Check(CheckState::Pending),
    Deed::Check(CheckState::Passed),
    Deed::Check(CheckState::Failed),
    Deed::Link,
    Deed::Unread(true),
    Deed::Unread(false),
];

const UPSETS: &[Event] = &[
    Event::Pause,
    Event::Resume,
    Event::Tracker(Tracking::Delete),
    Event::Tracker(Tracking::Deselect),
    Event::Tracker(Tracking::Unassign),
    Event::Tracker(Tracking::Block(true)),
    Event::Tracker(Tracking::Block(false)),
    Event::Tracker(Tracking::Cancel),
    Event::Fault(Fault::Agent(AgentMood::Stubborn)),
    Event::Fault(Fault::Agent(AgentMood::Fails)),
    Event::Fault(Fault::Agent(AgentMood::Unavailable)),
    Event::Fault(Fault::Agent(AgentMood::Asks)),
    Event::Fault(Fault::NoisyBot),
    Event::Tracker(Tracking::Edit),
    Event::Tracker(Tracking::Edit),
    Event::Fault(Fault::TrackerDown),
    Event::Fault(Fault::CommandsFail),
    Event::Fault(Fault::CiFails),
    Event::Fault(Fault::QueueEjects),
    Event::Fault(Fault::Rule(true)),
    Event::Fault(Fault::Rule(false)),
    Event::Fault(Fault::MergeUnknown),
];

fn event() -> impl Strategy<Value = Event> {
    let layer = || 0..12usize;
    let says = |people: &'static [Person]| {
        (layer(), select(people), select(SAYINGS))
            .prop_map(|(layer, who, what)| Event::Says(layer, who, what))
    };
    prop_oneof![
        10 => Just(Event::Oblige),
        10 => select(&[Event::Work, Event::WorkOnce][..]),
        6 => select(&[Event::Seconds(1), Event::Seconds(40), Event::Minutes][..]),
        10 => says(&[Person::Me, Person::Me, Person::Alice, Person::Alice, Person::Bob, Person::Linter]),
        5 => says(&[Person::Stranger, Person::UnlistedBot]),
        14 => (layer(), select(DEEDS)).prop_map(|(layer, deed)| Event::On(layer, deed)),
        5 => select(&[Event::TrunkMoves, Event::SwitchClone, Event::Calm][..]),
        4 => select(UPSETS),
        2 => (0..12u8).prop_map(|writes| Event::Fault(Fault::Crash(writes))),
        1 => (0..4u8).prop_map(|writes| Event::Fault(Fault::LostReply(writes))),
    ]
}

/// Some rounds of plain progress, so that trouble meets every stage, and then anything.
pub fn history() -> impl Strategy<Value = Vec<Event>> {
    (0..9usize, proptest::collection::vec(event(), 0..50)).prop_map(|(rounds, events)| {
        std::iter::repeat_n(Event::Oblige, rounds)
            .chain(events)
            .collect()
    })
}
