//! Jira, against its simulator, as Cloud and as Data Center.

use std::sync::Arc;

use qrspi_hosted::{TrackerConfig, registry};
use qrspi_model::{ErrorKind, Progress, Tracker};
use qrspi_sim::jira::{Jira, TOKEN};

use crate::{PNG, connection, id, links, names, new_ticket, read, sweep};

pub struct World {
    pub jira: Jira,
    pub client: Arc<dyn Tracker>,
}

impl World {
    pub fn new(is_cloud: bool) -> Self {
        Self::with(is_cloud, None)
    }

    fn with(is_cloud: bool, jql: Option<&str>) -> Self {
        let jira = Jira::start(is_cloud).unwrap();
        let login = [("JIRA_API_TOKEN", TOKEN), ("JIRA_EMAIL", "ada@example.com")];
        let connection = connection(&login[..=usize::from(is_cloud)]);
        let config = TrackerConfig {
            name: "jira".into(),
            url: Some(jira.site().url.clone()),
            project: Some("OPS".into()),
            jql: jql.map(Into::into),
            ..TrackerConfig::default()
        };
        let client = registry::connect_tracker(&connection, &config, None).unwrap();
        Self { jira, client }
    }

    /// Each kind of server, with the ticket `OPS-1` selected.
    fn both() -> [Self; 2] {
        [true, false].map(|is_cloud| {
            let world = Self::new(is_cloud);
            let made = world.client.create(&new_ticket("first")).unwrap();
            world.client.select(&made, "").unwrap();
            world
        })
    }
}

/// Keeps what Cloud was sent, if `scripts/check-schemas` asks for that.
impl Drop for World {
    fn drop(&mut self) {
        let site = self.jira.site();
        if let Some(folder) = std::env::var_os("JIRA_REQUESTS").filter(|_| site.is_cloud) {
            let file = tempfile::NamedTempFile::new_in(folder).unwrap();
            serde_json::to_writer(file.keep().unwrap().0, &site.requests).unwrap();
        }
    }
}

#[test]
fn a_bad_token_never_reads_as_an_empty_backlog() {
    for World { jira, client } in &World::both() {
        jira.site().token_has_lapsed = true;
        for tells_of_lapse in [false, true] {
            jira.site().tells_of_lapse = tells_of_lapse;
            for read in [client.list(), client.active(), client.read(&[id("OPS-1")])] {
                assert!(read.unwrap_err().hint.unwrap().contains("JIRA_API_TOKEN"));
            }
        }
    }
}

#[test]
fn a_lost_reply_makes_no_second_issue_though_the_search_lags() {
    for World { jira, client } in &World::both() {
        jira.site().indexed = Some(0);
        jira.site().loses_next_reply = true;
        for _twice in 0..2 {
            assert_eq!(client.create(&new_ticket("second")).unwrap(), id("OPS-2"));
        }
        assert_eq!(jira.site().issues.len(), 2);
    }
}

#[test]
fn a_status_that_no_transition_reaches_is_named_and_links_are_made_once() {
    for World { jira, client } in &World::both() {
        jira.site().unreachable.push("Plan Review".into());
        let error = client
            .report(&id("OPS-1"), Progress::PlanReview, &links(2))
            .unwrap_err();
        assert!(
            error.to_string().contains("no transition to Plan Review"),
            "{error}"
        );
        client
            .report(&id("OPS-1"), Progress::CodeReview, &links(3))
            .unwrap();
        assert_eq!(jira.site().issues[0].remote_links.len(), 3);
        assert_eq!(
            read(&**client, "OPS-1").progress,
            Some(Progress::CodeReview)
        );
    }
}

#[test]
fn only_members_open_comments_and_images_are_given() {
    let World { jira, client } = &World::new(true);
    let made = client.create(&new_ticket("first")).unwrap();
    let comments = [
        ("atlassian", false, "Open"),
        ("atlassian", true, "Restricted"),
        ("customer", false, "Outside"),
        ("app", false, "Robot"),
    ];
    jira.site().issues[0].comments = comments.map(|it| (it.0, it.1, it.2.into())).into();
    jira.site().issues[0].images.push(PNG.into());
    let discussion = client.discussion(&made).unwrap();
    assert_eq!(
        Vec::from_iter(discussion.comments.iter().map(|it| it.body.trim())),
        ["Open"]
    );
    assert_eq!(discussion.images.len(), 1);
}

#[test]
fn a_filter_narrows_the_scope_and_a_bad_one_is_an_error() {
    let World { jira, client } = &World::with(true, Some("labels = \"mine\" ORDER BY created"));
    for key in ["first", "second"] {
        client.create(&new_ticket(key)).unwrap();
    }
    jira.site().issues[1].labels.push("mine".into());
    assert_eq!(names(client.list()), ["OPS-2"]);
    let bad = World::with(true, Some("nonsense"));
    assert_eq!(bad.client.list().unwrap_err().kind, ErrorKind::Usage);
}

#[test]
fn a_sweep_of_500_tickets_takes_few_requests() {
    for World { jira, client } in &World::both() {
        let issue = jira.site().issues[0].clone();
        jira.site().issues = vec![issue; 500];
        jira.site().requests.clear();
        assert_eq!(sweep(&**client, &[id("OPS-7")]), 500);
        assert!(jira.site().requests.len() <= 12);
    }
}
