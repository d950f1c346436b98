//! What holds of our own parsers, whatever they are given.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use qrspi_agent::protected::{CheckScripts, Protection, Tree, allowed_paths};
use qrspi_agent::{
    Secrets, answers, critic, embedded, planned_slices, questions_in, sanitize, unfenced,
};
use qrspi_io::text;
use qrspi_model::{Feedback, FeedbackId, FeedbackKind, Rule, Step};

/// Pieces that the parsers look for, in any order and among any text.
fn soup() -> impl Strategy<Value = String> {
    let pieces = [
        "\n",
        "\r\n",
        "# ",
        "## ",
        "Slice ",
        "0",
        "1",
        "99999999999",
        ": ",
        "`",
        "```",
        "markdown",
        "---",
        "> ",
        "- ",
        "Done when",
        "c-1",
        "PASS",
        "Questions",
        "<!--",
        "@",
        "a",
        "fixes #",
        "/approve",
        "\x1b",
        "[2J",
        "\0",
        "é",
        "=",
        "\"",
        "KEY",
        "://",
    ];
    let piece = prop_oneof![8 => select(pieces.to_vec()).prop_map(String::from), 1 => ".{0,4}"];
    prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

/// `text` as one editor or another saves it.
fn saved(text: &str, form: u8) -> Vec<u8> {
    match form % 5 {
        0 => text.replace('\n', "\r\n").into(),
        1 => format!("\u{feff}{text}").into(),
        2 => format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        3 => format!("\n\n{}", text.replace('\n', " \n\n")).into(),
        _ => text.trim_end().into(),
    }
}

fn plan() -> Step {
    Step {
        writes: "plan".into(),
        checks: vec![Rule::DoneWhen],
        ..Step::default()
    }
}

fn comment(id: String) -> Feedback {
    Feedback::new(FeedbackId(id), "a", FeedbackKind::Comment, "")
}

struct EveryFileHolds<'a>(&'a str);

impl Tree for EveryFileHolds<'_> {
    fn paths(&self) -> Vec<String> {
        vec!["CLAUDE.md".into(), "package.json".into()]
    }

    fn real_path(&self, path: &str) -> Option<String> {
        Some(path.into())
    }

    fn content(&self, path: &str) -> Option<Vec<u8>> {
        (!path.contains('/')).then(|| self.0.into())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_makes_them_panic(text in soup(), limit in 0..60usize) {
        let _ = (planned_slices((&plan(), text.as_bytes()), None), answers(&text, &[comment("c-1".into())]));
        let _ = (critic::marks(&text, &["a".into()]), embedded(&text), unfenced(&text), questions_in(&text));
        let _ = allowed_paths(&format!("Allows: {text}"));
        let commands = [text.clone(), "make; just; npm test".into()];
        let protection = Protection { scripts: CheckScripts::named_by(&commands), ..Protection::default() };
        let _ = protection.protected_among(&["Makefile".into()], &EveryFileHolds(&text), &EveryFileHolds(""));
        Secrets::default().add_dotenv("file", &text);
        prop_assert!(text::one_line(&text, limit).chars().count() <= limit + 1);
        prop_assert!(text::head(&text, limit).len().max(text::tail(&text, limit).len()) < limit + 40);
    }

    #[test]
    fn a_plan_gives_its_slices_however_it_is_written_and_saved(
        slices in prop::collection::vec(("[A-Zé][a-z]{1,8}", any::<bool>()), 1..8),
        heading in select(vec!["## Slice N: ", "# SLICE N - ", "### **slice N:** ", "## Slice N — ", "## Slice #N. "]),
        done in select(vec!["Done when: `a`", "- **Done When:** `a`", "Done when:\n```sh\na\n```"]),
        form: u8,
    ) {
        let section = |(number, (title, gated)): (u32, &(String, bool))| {
            let gate = if *gated { "Gate: human\n\n" } else { "" };
            format!("{}{title}\n\n{gate}{done}\n\n", heading.replace('N', &number.to_string()))
        };
        let text: String = (1..).zip(&slices).map(section).collect();
        let read = planned_slices((&plan(), &saved(&text, form)), None).unwrap();
        prop_assert_eq!(Vec::from_iter(read.into_iter().map(|slice| (slice.title, slice.gated))), slices);
    }

    #[test]
    fn each_answer_goes_to_its_own_comment(numbers in prop::collection::hash_set(0..200u32, 1..8), level in 1..5usize) {
        let reply: String = numbers.iter().map(|number| format!("{} C-{number}\nTo {number}.\n", "#".repeat(level))).collect();
        let feedback: Vec<_> = numbers.iter().map(|number| comment(format!("c-{number}"))).collect();
        for (id, answer) in answers(&reply, &feedback).unwrap() {
            prop_assert_eq!(answer, format!("To {}.", &id.0[2..]));
        }
    }

    #[test]
    fn sanitized_text_has_nothing_live_in_it(text in soup()) {
        let safe = format!("\n{}", sanitize(&text));
        for live in ["<!--", "\n/approve", "\n@a", " @a", "\nfixes #1", " fixes #1", "\x1b", "\0"] {
            prop_assert!(!safe.contains(live), "{:?}", safe);
        }
    }
}
