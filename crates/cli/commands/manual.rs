//! `completions` and `man`: what a package installs beside the program.

use std::path::Path;

use qrspi::model::{Context, Result};

use crate::app::{App, grammar};
use crate::terminal::{out, safe};

pub fn completions(shell: clap_complete::Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar(), "qrspi", &mut script);
    out(String::from_utf8_lossy(&script).trim_end());
}

pub fn man(app: &App, dir: Option<&Path>) -> Result<()> {
    let named = dir.map_or(Some(grammar()), |name| {
        grammar().find_subcommand(name).cloned()
    });
    if let Some(command) = named {
        let mut page = Vec::new();
        clap_mangen::Man::new(command)
            .render(&mut page)
            .context("can't make the page")?;
        out(String::from_utf8_lossy(&page).trim_end());
        return Ok(());
    }
    let dir = app.dir.join(dir.unwrap_or(&app.dir));
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(grammar(), &dir))
        .context(format_args!("can't write to {}", dir.display()))?;
    app.advise(format!(
        "Wrote qrspi.1, and a page for each command, to {}",
        safe(dir.display())
    ));
    Ok(())
}
