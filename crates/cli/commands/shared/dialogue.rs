//! Asks the user things, on standard error and standard input.

use std::io::{BufRead, IsTerminal};
use std::path::Path;
use std::process::Command;

use console::style;
use qrspi::model::{Context, Error, Result};
use qrspi::{Conversation, Turn};

use crate::context::App;
use crate::ui::terminal::{self, hanging_err, safe};

/// Whether somebody is there to answer.
pub fn is_attended() -> bool {
    std::io::stdin().is_terminal()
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

/// Asks until the answer is the word of one of `choices`, or its first letter. It gives `None` if
/// the user's input ends first.
pub fn choose<T: Copy>(app: &App, question: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    loop {
        terminal::prompt(style(format!("{question} ")).for_stderr().bold());
        let Some(answer) = read_line(app)? else {
            return Ok(None);
        };
        let answer = answer.to_lowercase();
        if let Some((_, choice)) = choices
            .iter()
            .find(|(word, _)| *word == answer || word[..1] == answer)
        {
            return Ok(Some(*choice));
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

/// Opens `path` in the editor that the user's variables name.
pub fn edit(app: &App, path: &Path) -> Result<()> {
    let variables = ["GIT_EDITOR", "VISUAL", "EDITOR"];
    let editor = variables
        .iter()
        .find_map(|name| app.env.get(name))
        .unwrap_or("vi");
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", &format!("{editor} \"$1\""), "sh"])
        .arg(path);
    if shell.status().context("can't start your editor")?.success() {
        return Ok(());
    }
    Err(Error::failed(format!("`{editor}` failed"))
        .hint(format!("set EDITOR; the draft is in {}", path.display())))
}

/// The text of a file that the user has named.
pub fn read_named_file(path: &Path) -> Result<String> {
    qrspi_io::text::read(path)?.ok_or_else(|| {
        Error::usage(format!("there is no file {}", path.display())).hint("check the path")
    })
}

/// One line from the user; `None` once their input has ended.
fn read_line(app: &App) -> Result<Option<String>> {
    let mut line = String::new();
    let read = app.while_idle(|| std::io::stdin().lock().read_line(&mut line));
    let length = read.context("can't read your answer")?;
    Ok((length > 0).then(|| line.trim().to_owned()))
}
