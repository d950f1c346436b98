//! What is made from the commands' own help: the reference in the manual, the man pages and the
//! completions.

use crate::support::World;

/// The help of `command`, and of each command under it.
fn sections(world: &World, command: &str) -> String {
    let help = world.run(
        world
            .qrspi_command(&Vec::from_iter(
                command.split(' ').skip(1).chain(["--help"]),
            ))
            .env("COLUMNS", "100"),
    );
    let help = help.ok().stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let below: String = names
        .map(|name| sections(world, &format!("{command} {name}")))
        .collect();
    format!("\n## `{command}`\n\n```text\n{help}```\n{below}")
}

#[test]
fn the_reference_is_the_help() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");
    let opening = "# CLI reference\n\nThis is each command's `--help`; [Commands](commands.md) says more. A test writes it:\n\
                   `UPDATE_DOCS=1 cargo test --test it reference`.\n";
    let reference = opening.to_owned() + &sections(&World::bare_ground(), "qrspi");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &reference).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == reference,
        "docs/cli.md is out of date; its opening says what to run"
    );
}

#[test]
fn there_are_man_pages_and_completions() {
    let world = World::bare_ground();
    assert!(world.qrspi("man").ok().stdout.contains(".TH qrspi 1"));
    world.qrspi("man pages").ok();
    assert!(
        world
            .read("pages/qrspi-ticket-new.1")
            .contains(r"\-\-title")
    );
    world.write("qrspi.bash", world.qrspi("completions bash").ok().stdout);
    let complete = ". ./qrspi.bash; COMP_WORDS=(qrspi rev); COMP_CWORD=1; _qrspi qrspi rev qrspi; echo $COMPREPLY";
    assert_eq!(
        world
            .run(world.command("bash").args(["-c", complete]))
            .ok()
            .stdout,
        "review\n"
    );
}
