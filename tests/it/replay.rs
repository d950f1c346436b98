//! Restacking in memory, with git as the oracle, on generated histories.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;
use qrspi::model::{Oid, Span};
use qrspi_git::Repo;

use crate::support::World;

/// Each file's mode and content.
type Files = BTreeMap<String, (&'static str, String)>;

fn new_file(rng: &mut Rng, files: &mut Files) {
    let path = format!(
        "{}/f{}",
        rng.choice(["a", "a/b", "c", "c.d", "e"]).unwrap(),
        rng.u8(..12)
    );
    let binary = if rng.u8(..5) == 0 { "\0" } else { "" };
    files.insert(
        path,
        (
            "100644",
            (0..12)
                .map(|_| format!("{binary}line {}\n", rng.u64(..)))
                .collect(),
        ),
    );
}

fn edit(rng: &mut Rng, files: &mut Files) {
    let Some(path) = rng.choice(files.keys()).cloned() else {
        return new_file(rng, files);
    };
    let (mode, text) = files.remove(&path).unwrap();
    let mut lines: Vec<_> = text.lines().map(|line| format!("{line}\n")).collect();
    let line = rng.usize(..lines.len());
    lines[line] = format!("edit {}\n", rng.u64(..));
    let moved = format!(
        "{}/moved{}",
        rng.choice(["a", "c", "new"]).unwrap(),
        rng.u32(..)
    );
    match rng.u8(..10) {
        0 => {}
        1 => {
            _ = files.insert(
                path,
                (if mode == "100644" { "100755" } else { "100644" }, text),
            )
        }
        2 => _ = files.insert(moved, (mode, text)),
        3 => _ = files.insert(moved, (mode, lines.concat())),
        4 => {
            files.insert(path, (mode, text));
            new_file(rng, files);
        }
        5 => {
            files.insert(path, (mode, text));
            *files = std::mem::take(files)
                .into_iter()
                .map(|(path, file)| (path.replacen("e/", "renamed/", 1), file))
                .collect();
        }
        _ => _ = files.insert(path, (mode, lines.concat())),
    }
}

fn commit(stream: &mut String, branch: &str, from: Option<&str>, files: &Files) {
    writeln!(
        stream,
        "commit refs/heads/{branch}\ncommitter Dev <dev@example.com> 1700000000 +0000\ndata 1\n."
    )
    .unwrap();
    from.into_iter()
        .for_each(|from| writeln!(stream, "from refs/heads/{from}").unwrap());
    stream.push_str("deleteall\n");
    files.iter().for_each(|(path, (mode, text))| {
        writeln!(
            stream,
            "M {mode} inline {path}\ndata {}\n{text}",
            text.len()
        )
        .unwrap()
    });
}

#[test]
fn a_restack_gives_gits_tree_and_conflicts_wherever_git_does() {
    let world = World::new();
    let mut stream = String::new();
    let cases = if std::env::var_os("SOAK").is_some() {
        5000
    } else {
        300
    };
    for case in 0..cases {
        let rng = &mut Rng::with_seed(case);
        let mut base = Files::new();
        (0..8).for_each(|_| new_file(rng, &mut base));
        commit(&mut stream, &format!("base{case}"), None, &base);
        for side in ["trunk", "layer"] {
            let mut files = base.clone();
            for step in 0..rng.u8(1..=3) {
                edit(rng, &mut files);
                commit(
                    &mut stream,
                    &format!("{side}{case}"),
                    Some(&*format!("base{case}")).filter(|_| step == 0),
                    &files,
                );
            }
        }
    }
    std::fs::write(world.path("import"), stream).unwrap();
    world.git("fast-import --quiet <../import");
    let repo = Repo::open(&world.dir, &world.variables().into_iter().collect()).unwrap();
    let objects = repo.objects();
    let refs = repo.refs().unwrap();

    let mut clean = 0;
    let mut stricter = 0;
    let mut differing = Vec::new();
    for case in 0..cases {
        let [base, onto, head] = ["base", "trunk", "layer"]
            .map(|name| refs.branch(&format!("{name}{case}")).unwrap().clone());
        let by_git = repo
            .git()
            .ask(&["merge-tree", "--write-tree", onto.as_str(), head.as_str()])
            .unwrap();
        let by_git: Option<Oid> = by_git.map(|tree| tree.parse().unwrap());
        let ours = objects
            .replay(&Span { base, head }, &onto)
            .unwrap()
            .map(|head| objects.tree(&head).unwrap());
        clean += u64::from(by_git.is_some());
        // Where a whole folder has moved, git sometimes picks a side. qrspi never does.
        let folders = |side: &str| world.git(&format!("ls-tree -r -d --name-only {side}{case}"));
        let has_lost_folder = |side| {
            folders("base")
                .lines()
                .any(|folder| folders(side).lines().all(|kept| kept != folder))
        };
        if ours.is_none() && by_git.is_some() && ["trunk", "layer"].into_iter().any(has_lost_folder)
        {
            stricter += 1;
        } else if ours != by_git {
            let changes = ["trunk", "layer"].map(|side| {
                world.git(&format!(
                    "diff --summary --name-status base{case} {side}{case}"
                ))
            });
            differing.push(format!(
                "{case}: qrspi gives {ours:?}, and git {by_git:?}\n{}\n",
                changes.join("\nagainst\n")
            ));
        }
    }
    println!(
        "{cases} histories, of which git merges {clean} cleanly; qrspi sees a conflict in {stricter} of those"
    );
    assert!(
        differing.is_empty() && stricter <= cases / 100,
        "{}",
        differing.join("\n")
    );
    assert!(
        (cases / 2..cases - cases / 20).contains(&clean),
        "both outcomes are met"
    );
}
