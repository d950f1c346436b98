//! Asking the user things, on standard error and standard input.

use std::io::{BufRead, IsTerminal};

use console::style;
use qrspi::model::{Context, Error, Result};
use qrspi::{Conversation, Turn};

use crate::app::App;
use crate::terminal::{self, hanging_err, safe};

/// Whether somebody is there to answer.
pub fn is_attended() -> bool {
    std::io::stdin().is_terminal()
}

/// One line from the user; `None` once their input has ended.
fn read_line(app: &App) -> Result<Option<String>> {
    let mut line = String::new();
    let length = app
        .while_idle(|| std::io::stdin().lock().read_line(&mut line))
        .context("can't read your answer")?;
    Ok((length > 0).then(|| line.trim().to_owned()))
}

/// What the user says, up to an empty line.
pub fn ask(app: &App, question: &str) -> Result<String> {
    terminal::err(format!(
        "{} (end with an empty line)",
        style(question).for_stderr().bold()
    ));
    let mut lines = Vec::new();
    while let Some(line) = read_line(app)?.filter(|line| !line.is_empty()) {
        lines.push(line);
    }
    Ok(lines.join("\n"))
}

/// Asks until the answer is one of `words` or its first letter, and gives that letter. The end of input is the last.
pub fn choose(app: &App, question: &str, words: &[&str]) -> Result<char> {
    loop {
        terminal::prompt(
            &style(format!("{question} "))
                .for_stderr()
                .bold()
                .to_string(),
        );
        let chosen = match read_line(app)?.map(|answer| answer.to_lowercase()) {
            Some(answer) => words
                .iter()
                .find(|word| **word == answer || word[..1] == answer),
            None => words.last(),
        };
        if let Some(letter) = chosen.and_then(|word| word.chars().next()) {
            return Ok(letter);
        }
    }
}

/// Relays the agent's questions and the user's answers, until there is a draft.
pub fn converse<T>(
    app: &App,
    conversation: &mut Conversation,
    next: impl Fn(&Conversation) -> Result<Turn<T>>,
) -> Result<T> {
    loop {
        let turn = next(conversation);
        app.progress.clear();
        match turn? {
            Turn::Draft(draft) => return Ok(draft),
            Turn::Ask(questions) => {
                terminal::err(format!("\n{}\n", hanging_err("", "", &safe(&questions))));
                let answer = ask(app, "Your answer, or nothing to draft now:")?;
                conversation.last = answer.is_empty();
                conversation.rounds.push((questions, answer));
            }
        }
    }
}

/// Has the user edit `path`, in the editor that their variables name.
pub fn edit(app: &App, path: &std::path::Path) -> Result<()> {
    let editor = ["GIT_EDITOR", "VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| app.env.get(name))
        .unwrap_or("vi");
    let status = std::process::Command::new("/bin/sh")
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(path)
        .status();
    if status.context("can't start your editor")?.success() {
        return Ok(());
    }
    Err(Error::failed(format!("`{editor}` failed"))
        .hint(format!("set EDITOR; the draft is in {}", path.display())))
}
