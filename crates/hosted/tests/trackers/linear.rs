//! The Linear client against the simulated Linear.

use std::sync::Arc;
use std::time::{Duration, Instant};

use qrspi_hosted::linear::{Auth, Linear, Scope, Settings};
use qrspi_model::{ErrorKind, NewTicket, Progress, Secret, TicketStatus, Tracker};
use qrspi_sim::linear::{self as sim, API_KEY, APP_TOKEN, Fault, Limit, OAUTH_TOKEN, Switches};

use crate::{blockers, id, links, names, new_ticket, read, sweep};

/// A workspace with the team `ENG`, and a client of it.
pub struct World {
    server: sim::Linear,
    pub client: Linear,
}

fn secret(text: &str) -> Arc<Secret> {
    Arc::new(Secret::new(text))
}

fn client(server: &sim::Linear, change: impl FnOnce(&mut Settings)) -> Linear {
    let mut settings = Settings {
        url: server.url().into(),
        ..Settings::new(Auth::ApiKey(secret(API_KEY)))
    };
    change(&mut settings);
    Linear::new(settings).unwrap()
}

impl World {
    pub fn new() -> Self {
        let server = sim::Linear::start().unwrap();
        server.add_team("ENG");
        Self {
            client: client(&server, |_| {}),
            server,
        }
    }

    /// A client for a team, a project and a label, any of which may be empty.
    fn scoped(&self, names: [&str; 3]) -> Linear {
        let [team, project, label] = names.map(|name| (!name.is_empty()).then(|| name.into()));
        client(&self.server, |settings| {
            settings.scope = Scope {
                team,
                project,
                label,
            }
        })
    }

    pub fn set_state(&self, id: &str, state: &str) {
        self.server.edit(id, |issue| issue.state = state.into());
    }

    fn add(&self, team: &str, state: &str) -> String {
        let id = self.server.add_issue(team, "Add webhooks");
        self.set_state(&id, state);
        id
    }
}

#[test]
fn a_sweep_over_500_tickets_takes_at_most_12_requests() {
    for active in [500, 250, 26, 0] {
        let world = World::new();
        world.server.add_team("OPS");
        let state = |n| {
            if n < active {
                "Code Review"
            } else {
                "In Progress"
            }
        };
        let all: Vec<_> = (0..500)
            .map(|n| world.add(["ENG", "OPS"][n % 2], state(n)))
            .collect();
        for pair in all.windows(2) {
            world.server.relate(&pair[0], "blocks", &pair[1]);
        }
        for crowded in all.iter().step_by(50) {
            world.server.edit(crowded, |issue| {
                issue.labels = (0..8).map(|n| format!("label {n}")).collect()
            });
        }
        assert_eq!(
            sweep(
                &world.client,
                &Vec::from_iter(all.iter().map(|name| id(name)))
            ),
            500
        );
        let counters = world.server.counters();
        println!("{active} active: {counters:?}");
        assert!(counters.requests <= 12 && counters.writes == 0);
    }
}

#[test]
fn each_kind_of_token_is_sent_in_its_own_way() {
    let world = World::new();
    let check = |auth| client(&world.server, |settings| settings.auth = auth).check();
    assert!(
        check(Auth::OAuth(secret(OAUTH_TOKEN)))
            .unwrap()
            .contains("alice")
    );
    for auth in [
        Auth::OAuth(secret(API_KEY)),
        Auth::ApiKey(secret(OAUTH_TOKEN)),
    ] {
        let error = check(auth).unwrap_err();
        assert_eq!(
            (error.kind, &*error.message),
            (ErrorKind::Failed, "Linear did not accept the token")
        );
    }
}

#[test]
fn a_scope_narrows_lists_and_takes_in_new_tickets() {
    let world = World::new();
    world.server.add_team("OPS");
    world.server.add_project("Hooks", &["OPS"]);
    world.server.add_label("Agent", Some("ENG"));
    world.server.add_label("Agent", Some("OPS"));
    let outside = world.add("OPS", "Selected");
    let scoped = world.scoped(["", "hooks", "AGENT"]);
    let made = scoped
        .create(&NewTicket {
            parent: Some(id(&outside)),
            ..new_ticket("a")
        })
        .unwrap();
    let issue = world.server.issue(&made.to_string());
    assert_eq!(
        (issue.parent, issue.labels),
        (Some(outside.clone()), vec!["Agent".into()])
    );
    assert_eq!(read(&scoped, &made).project.as_deref(), Some("Hooks"));
    for scope in [["", "hooks", ""], ["ops", "", "agent"]] {
        assert_eq!(names(world.scoped(scope).list()), ["OPS-2"]);
    }
    assert_eq!(names(world.scoped(["eng", "", ""]).list()), [""; 0]);
    assert_eq!(read(&scoped, outside).status, TicketStatus::Selected);
    assert!(
        world
            .client
            .create(&new_ticket("b"))
            .unwrap_err()
            .hint
            .unwrap()
            .contains("ENG, OPS")
    );
}

#[test]
fn a_scope_that_matches_nothing_is_an_error_and_never_an_empty_queue() {
    let world = World::new();
    world.server.add_team("OPS");
    world.server.add_project("Hooks", &["OPS"]);
    world.add("ENG", "Selected");
    for scope in [
        ["NGE", "", ""],
        ["", "Hoks", ""],
        ["", "", "agnet"],
        ["ENG", "Hooks", ""],
    ] {
        let client = world.scoped(scope);
        for error in [
            client.list().unwrap_err(),
            client.active().unwrap_err(),
            client.check().unwrap_err(),
        ] {
            assert!(
                error.kind == ErrorKind::Usage && error.hint.is_some(),
                "{error}"
            );
        }
    }
}

#[test]
fn check_names_each_status_that_a_team_in_scope_lacks() {
    let world = World::new();
    world.server.add_plain_team("OPS");
    world.server.add_state("OPS", "SELECTED", "unstarted");
    let error = world.client.check().unwrap_err();
    assert_eq!(
        error.message,
        r#"team OPS has no status called "Design Review" or "Plan Review" or "Code Review""#
    );
    assert!(error.hint.unwrap().contains("In Progress"));
    assert!(world.scoped(["ENG", "", ""]).check().is_ok());

    let name = world.add("OPS", "SELECTED");
    assert_eq!(names(world.client.active()), [name.as_str()]);
    assert_eq!(
        world
            .client
            .report(&id(&name), Progress::PlanReview, &links(1))
            .unwrap_err()
            .kind,
        ErrorKind::Usage
    );
    assert_eq!(world.server.issue(&name).attachments.len(), 1);
    let renamed = client(&world.server, |settings| {
        settings.statuses.plan_review = "in progress".into()
    });
    renamed
        .report(&id(&name), Progress::PlanReview, &[])
        .unwrap();
    assert_eq!(read(&renamed, &name).progress, Some(Progress::PlanReview));
}

#[test]
fn blockers_are_judged_by_the_type_of_their_state() {
    let world = World::new();
    world.server.add_state("ENG", "Shipped", "completed");
    world.server.add_team("3D");
    let blocked = world.add("ENG", "Selected");
    for state in ["Shipped", "Canceled", "Duplicate", "Todo", "Todo"] {
        world
            .server
            .relate(&world.add("ENG", state), "blocks", &blocked);
    }
    world.server.edit("ENG-2", |issue| issue.archived = true);
    world.server.edit("ENG-6", |issue| issue.trashed = true);
    world
        .server
        .relate(&world.add("ENG", "Todo"), "related", &blocked);
    world
        .server
        .relate(&world.add("3D", "Todo"), "blocks", &blocked);
    let expected = [
        "ENG-2 done",
        "ENG-3 cancelled",
        "ENG-4 cancelled",
        "ENG-5 Todo",
        "ENG-6 cancelled",
        "X3D-1 Todo",
    ];
    assert_eq!(blockers(&read(&world.client, &blocked)), expected);
    assert_eq!(read(&world.client, "ENG-2").status, TicketStatus::Done);
    assert_eq!(read(&world.client, "ENG-6").status, TicketStatus::Cancelled);
}

#[test]
fn every_page_of_blockers_and_labels_is_read() {
    let world = World::new();
    let blocked = world.add("ENG", "Selected");
    for _ in 0..120 {
        world
            .server
            .relate(&world.add("ENG", "Done"), "blocks", &blocked);
    }
    world.server.edit(&blocked, |issue| {
        issue.labels = (0..60).map(|n| n.to_string()).collect()
    });
    let ticket = read(&world.client, &blocked);
    assert_eq!((ticket.blockers.len(), ticket.labels.len()), (120, 60));
}

#[test]
fn a_blocker_that_cannot_be_read_holds_only_its_own_ticket() {
    for error_status in [200, 400] {
        let world = World::new();
        world.server.set_switches(Switches {
            error_status,
            ..Switches::default()
        });
        world.server.add_team("SEC");
        for _ in 0..40 {
            world.add("ENG", "Selected");
        }
        world
            .server
            .relate(&world.add("SEC", "Todo"), "blocks", "ENG-30");
        world.server.relate("ENG-1", "blocks", "ENG-31");
        world.server.hide_team("SEC");
        let tickets = world.client.active().unwrap();
        let all: Vec<_> = tickets
            .values()
            .flat_map(|ticket| blockers(ticket.as_ref().unwrap()))
            .collect();
        assert_eq!(
            (tickets.len(), all),
            (40, vec!["UNKNOWN-0 ?".into(), "ENG-1 selected".into()])
        );
    }
}

#[test]
fn a_ticket_that_moved_team_is_found_by_its_old_id() {
    for error_status in [200, 400] {
        let world = World::new();
        world.server.set_switches(Switches {
            error_status,
            ..Switches::default()
        });
        world.server.add_team("OPS");
        let old = world.add("ENG", "Selected");
        let other = world.add("ENG", "Selected");
        let new = world.server.move_issue(&old, "OPS");
        assert_eq!(
            names(world.client.read(&[id("ABC-1"), id(&old), id(&other)])),
            ["ENG-1", "ENG-2"]
        );
        world
            .client
            .report(&id(&old), Progress::CodeReview, &[])
            .unwrap();
        assert_eq!(world.server.issue(&new).state, "Code Review");
    }
}

#[test]
fn an_app_is_made_the_delegate_which_counts_as_an_assignee() {
    let world = World::new();
    let name = world.add("ENG", "Todo");
    client(&world.server, |settings| {
        settings.auth = Auth::OAuth(secret(APP_TOKEN))
    })
    .select(&id(&name), "")
    .unwrap();
    let ticket = read(&world.client, &name);
    assert_eq!(
        (ticket.assignee.as_deref(), ticket.priority),
        (Some("robot"), None)
    );
    world.server.edit(&name, |issue| issue.priority = 1);
    assert_eq!(read(&world.client, &name).priority, Some(1));
}

#[test]
fn a_report_writes_only_what_differs() {
    let world = World::new();
    let name = world.add("ENG", "Selected");
    for (count, writes) in [(1, 2), (1, 2), (2, 3)] {
        world
            .client
            .report(&id(&name), Progress::DesignReview, &links(count))
            .unwrap();
        assert_eq!(world.server.counters().writes, writes);
    }
    assert_eq!(world.server.issue(&name).attachments.len(), 2);
    assert_eq!(world.client.reference(&id(&name)), "Ignore ENG-1");
}

#[test]
fn a_write_whose_reply_is_lost_is_made_once() {
    for error_status in [200, 400] {
        let world = World::new();
        world.server.set_switches(Switches {
            error_status,
            ..Switches::default()
        });
        world
            .server
            .fail("issueCreate", Fault::AppliesThenBadGateway);
        world
            .server
            .fail("issueRelationCreate", Fault::AppliesThenBadGateway);
        let [first, second, again] =
            ["a", "b", "a"].map(|key| world.client.create(&new_ticket(key)).unwrap());
        world.client.block(&second, &first).unwrap();
        assert_eq!(
            (
                again,
                world.server.issues().len(),
                world.server.blockers("ENG-2").len()
            ),
            (first, 2, 1)
        );
        world.server.fail("issueCreate", Fault::Status(502));
        assert_eq!(
            world.client.create(&new_ticket("c")).unwrap_err().kind,
            ErrorKind::Transient
        );
    }
}

#[test]
fn a_short_rate_limit_is_waited_out_and_a_long_one_holds_nothing_up() {
    let world = World::new();
    let id = id(&world.add("ENG", "Selected"));
    let forms = |time| {
        [
            Limit::Requests { reset_in: time },
            Limit::Complexity { reset_in: time },
            Limit::TooMany {
                retry_after: Some(time),
            },
        ]
    };
    for limit in forms(60)
        .into_iter()
        .chain([Limit::TooMany { retry_after: None }])
    {
        let started = Instant::now();
        world.server.fail("issueUpdate", Fault::Limit(limit));
        let error = world
            .client
            .report(&id, Progress::DesignReview, &[])
            .unwrap_err();
        assert!(
            error.kind == ErrorKind::Transient && error.to_string().contains("rate limit"),
            "{error}"
        );
        assert!(started.elapsed() < Duration::from_secs(10));
    }
    for limit in forms(0) {
        world.server.fail("issues", Fault::Limit(limit));
        assert_eq!(names(world.client.active()).len(), 1);
    }
    world
        .client
        .report(&id, Progress::DesignReview, &[])
        .unwrap();
    world.server.set_requests_left(Some(151));
    world.client.active().unwrap();
    assert_eq!(world.client.remaining_share(), Some(0.1));
}

#[test]
fn an_outage_is_an_error_and_never_an_absence() {
    let world = World::new();
    let ids = [id(&world.add("ENG", "Selected")), id("ENG-8"), id("ENG-9")];
    world.server.set_down(true);
    assert_eq!(
        world.client.read(&ids).unwrap_err().kind,
        ErrorKind::Transient
    );
    world.server.set_down(false);
    world.server.fail("issues", Fault::Errors);
    assert_eq!(
        world.client.active().unwrap_err().kind,
        ErrorKind::Transient
    );
    world.server.fail("issue", Fault::Errors);
    assert_eq!(
        Vec::from_iter(world.client.read(&ids).unwrap().values().map(Result::is_ok)),
        [true, false, false]
    );
    world.server.fail("issueUpdate", Fault::Forbidden);
    assert!(
        world
            .client
            .select(&ids[0], "")
            .unwrap_err()
            .hint
            .unwrap()
            .contains("write access")
    );
}

#[test]
fn pages_shrink_when_they_are_too_complex() {
    let world = World::new();
    world.server.set_switches(Switches {
        most_complexity: 1_000,
        ..Switches::default()
    });
    for _ in 0..60 {
        world.add("ENG", "Selected");
    }
    assert_eq!(names(world.client.active()).len(), 60);
}

#[test]
fn a_discussion_has_what_members_said_within_limits_and_no_other_host_is_asked() {
    let world = World::new();
    let bystander = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let elsewhere = format!("http://{}/uploads/0", bystander.local_addr().unwrap());
    let huge = world.server.upload(&crate::PNG.repeat(1 << 20));
    let mut description = format!("![]({elsewhere}) ![a]({huge})");
    for _ in 0..11 {
        description += &format!("![]({})", world.server.upload(crate::PNG));
    }
    let issue = world.add("ENG", "Selected");
    world.server.edit(&issue, |issue| {
        issue.description = Some(description);
        let by_member = (0..52).map(|number| ("alice".into(), number.to_string()));
        let by_others = ["guest", "robot", "customer"].map(|it| (it.into(), "No.".into()));
        issue.comments = by_member.chain(by_others).collect();
    });

    let found = world.client.discussion(&id(&issue)).unwrap();
    let said: Vec<_> = found.comments.iter().map(|it| it.body.clone()).collect();
    assert_eq!(said, Vec::from_iter((2..52).map(|it| it.to_string())));
    assert_eq!(found.images.len(), 9);
    assert_eq!(
        found.left_out,
        [
            "the oldest comments",
            "the images after the first 10",
            &format!("{huge}: it is over 5 MiB")
        ]
    );
    bystander.set_nonblocking(true).unwrap();
    assert!(bystander.accept().is_err());
}

#[test]
fn an_oauth_token_that_has_expired_is_told_how_long_one_lasts() {
    let world = World::new();
    let expired = client(&world.server, |it| it.auth = Auth::OAuth(secret("old")));
    let hint = expired.list().unwrap_err().hint.unwrap();
    assert!(hint.ends_with("lasts only 24 hours"), "{hint}");
}
