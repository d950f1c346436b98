//! A cancellation stands until it is taken back by a person.

use qrspi_model::*;

use crate::case::*;

fn with_status(case: &Case, status: TicketStatus) -> Case {
    let ticket = Ticket::new(TicketText::default(), status);
    case.with(|case| case.snapshot.tracker = TrackerFacts::Found(Box::new(ticket)))
}

/// A ticket that was about to land, once `clone` has recorded its cancellation.
fn cancelled_in(clone: CloneFacts) -> Case {
    let mut case = with_status(&Case::approved(4, 4), TicketStatus::Cancelled);
    case.snapshot.clone = clone;
    assert_eq!(case.submit_steps(), [SubmitStep::RecordCancellation]);
    case.apply(Change::ExternalChangesSeen(case.decision().external));
    case
}

fn clone(worker: &str, has_own_status: bool) -> CloneFacts {
    CloneFacts {
        worker: Some(worker.into()),
        has_own_status,
        ..CloneFacts::default()
    }
}

fn is_stopped(case: &Case) -> bool {
    case.decision()
        .action
        .wait()
        .is_some_and(|wait| wait.causes == [Cause::Cancelled])
}

#[test]
fn it_is_recorded_once_and_stands_while_the_tracker_is_down() {
    let mut case = cancelled_in(clone("a", false));
    assert!(is_stopped(&case));
    assert!(is_stopped(&with_status(&case, TicketStatus::Done)));
    case.snapshot.tracker = TrackerFacts::Unreadable("it is down".into());
    assert!(is_stopped(&case));
}

#[test]
fn one_that_all_can_read_is_not_taken_back_by_one_clones_own_copy() {
    let mut case = with_status(&cancelled_in(clone("a", false)), TicketStatus::Selected);
    assert!(is_stopped(
        &case.with(|case| case.snapshot.clone = clone("a", true))
    ));
    assert!(!is_stopped(&case));
    case.apply(Change::ExternalChangesSeen(case.decision().external));
    assert_eq!(case.ledger().cancelled, None);
}

#[test]
fn one_in_a_checkout_is_taken_back_only_by_resume_until_all_can_read_it() {
    let case = cancelled_in(clone("a", true));
    assert!(is_stopped(&case));
    let mut switched = with_status(&case, TicketStatus::Selected);
    switched.snapshot.clone.has_own_status = false;
    assert!(is_stopped(&switched));
    switched.apply(Change::Resumed {
        lost_prs: Vec::new(),
    });
    assert!(!is_stopped(&switched));

    let pushed = case.with(|case| case.snapshot.clone = clone("b", false));
    assert_eq!(
        pushed.decision().external.cancelled,
        Some(Cancellation::Shared)
    );
}
