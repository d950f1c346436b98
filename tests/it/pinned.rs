//! Pins what qrspi stores and prints over a whole ticket: its ledgers, comments, PR texts and JSON.
//!
//! People and programs rely on all of these, so a snapshot here changes only on purpose.

use std::collections::BTreeMap;
use std::fmt::Write;

use insta::assert_snapshot;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::support::World;

const LEDGER: &str = "refs/qrspi/done/T-1";

/// A ticket, and all the JSON that qrspi has printed about it.
struct Journey {
    world: World,
    printed: String,
}

impl Journey {
    fn run(&mut self, command: &str) {
        let run = self.world.qrspi(&format!("{command} T-1 --json"));
        let status = run.code.unwrap();
        write!(self.printed, "$ {command}\n{}[exit {status}]\n", run.stdout).unwrap();
    }
}

/// Takes a ticket through a comment, an undo, a reset, spent attempts, a failing slice and a
/// conflict, to landed.
fn eventful_ticket() -> Journey {
    let world = World::with_remote();
    world.configure("max_attempts = 2\nreviewers = ['reviewer@example.com']\nnotify = 'true'");
    let mut journey = Journey {
        world: world.clone(),
        printed: String::new(),
    };

    journey.run("work");
    world.comment("design", "Why so?");
    journey.run("work");
    journey.run("undo");
    journey.run("resume");
    world.approve();

    world.on("plan", r#"rm "$QRSPI_OUTPUT""#);
    journey.run("work");
    world.on("plan", "");
    journey.run("resume");
    journey.run("work");

    world.request_changes("design", "Another way.");
    journey.run("work");
    world.approve();
    journey.run("work");
    world.approve();

    world.on("implement-1", "echo broken >T-1-1.txt");
    journey.run("work");
    world.push_edit("T-1/slice-1", "T-1-1.txt", "works\\n");
    journey.run("work");
    journey.run("pause");
    journey.run("resume");

    world.approve();
    world.push_edit("main", "T-1-2.txt", "from trunk\\n");
    journey.run("work");
    world.approve();
    journey.run("work");
    journey
}

/// Each commit of the ledger, with the fields that it changed.
fn ledger_sequence(world: &World) -> String {
    let commits = world.at(LEDGER, "rev-list --first-parent --reverse @");
    let mut sequence = String::new();
    let mut before = BTreeMap::new();
    for commit in commits.lines() {
        let shown = world.git(&format!(
            "log -1 --format=%s {commit}; git show {commit}:ledger.json"
        ));
        let (message, json) = shown.split_once('\n').unwrap();
        let after = fields(serde_json::from_str(json).unwrap());
        writeln!(sequence, "{message}").unwrap();
        for (name, value) in &after {
            if before.get(name) != Some(value) {
                writeln!(sequence, "    {name} = {value}").unwrap();
            }
        }
        for name in before.keys().filter(|name| !after.contains_key(*name)) {
            writeln!(sequence, "    {name} is gone").unwrap();
        }
        before = after;
    }
    sequence
}

/// The fields of a ledger by name, with each layer's and each revision apart.
fn fields(mut ledger: Value) -> BTreeMap<String, String> {
    ledger.sort_all_objects();
    let mut fields = BTreeMap::new();
    let mut add =
        |name: String, value: &Value| fields.insert(name, without_times(&value.to_string()));
    let ledger = ledger.as_object_mut().unwrap();
    for layer in ledger.remove("layers").unwrap().as_array().unwrap() {
        let layer_name = layer["name"].as_str().unwrap();
        for (name, value) in layer.as_object().unwrap() {
            match value.as_array().filter(|_| name == "revisions") {
                None => drop(add(format!("{layer_name}.{name}"), value)),
                Some(revisions) => {
                    for (index, revision) in revisions.iter().enumerate() {
                        add(format!("{layer_name}.{name}[{index}]"), revision);
                    }
                }
            }
        }
    }
    for (name, value) in ledger {
        add(name.clone(), value);
    }
    fields
}

/// The title, description and comments of every PR that the ticket has had.
fn pull_requests(world: &World) -> String {
    let mut texts = String::new();
    for name in world
        .refs()
        .lines()
        .filter_map(|line| line.find("refs/qrspi/prs/ended/").map(|at| &line[at..]))
    {
        let pr: Value = serde_json::from_str(&world.at(name, "show @:pr.json")).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        writeln!(
            texts,
            "======== PR {}: {}\n{}",
            pr["number"],
            text(&pr["title"]),
            text(&pr["body"])
        )
        .unwrap();
        for comment in pr["comments"].as_array().unwrap() {
            writeln!(texts, "-------- comment\n{}", text(&comment["body"])).unwrap();
        }
    }
    texts
}

/// `text` without what differs from run to run, but for commit ids.
fn without_times(text: &str) -> String {
    let replacements = [
        (r#""seconds":\d+"#, r#""seconds":0"#),
        (r"(agent runs?), \d+s", "$1"),
        (r":\d{10}\b", ":<time>"),
        (r#""worker":"\w+""#, r#""worker":"<id>""#),
        (r"worktrees/repo-\w+", "worktrees/<clone>"),
    ];
    let mut text = text.to_owned();
    for (pattern, replacement) in replacements {
        text = Regex::new(pattern)
            .unwrap()
            .replace_all(&text, replacement)
            .into_owned();
    }
    text
}

/// `text` with its commit ids, whole or short, numbered in the order that they first appear.
fn stable(text: &str) -> String {
    let mut numbers = BTreeMap::new();
    let number = |found: &Captures<'_>| {
        let next = numbers.len() + 1;
        format!(
            "<commit {}>",
            numbers.entry(found[1].to_owned()).or_insert(next)
        )
    };
    let commit_id = Regex::new(r"\b([0-9a-f]{7})(?:[0-9a-f]{33})?\b").unwrap();
    commit_id
        .replace_all(&without_times(text), number)
        .into_owned()
}

#[test]
fn what_a_whole_ticket_stores_and_prints_stays_the_same() {
    let Journey { world, printed } = eventful_ticket();
    assert_snapshot!("ledgers", stable(&ledger_sequence(&world)));
    assert_snapshot!("pull_requests", stable(&pull_requests(&world)));
    assert_snapshot!("json", stable(&printed));
    assert_snapshot!("told", world.sh("cd .git/qrspi/told; grep -r '' . | sort"));
}
