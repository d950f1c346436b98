use std::path::PathBuf;

use qrspi::model::{Context, Result};

use crate::context::App;
use crate::ui::terminal::{out, safe};

#[derive(clap::Args)]
pub struct Args {
    /// The folder, like ~/.local/share/man/man1; or a command, to print its page
    #[arg(value_name = "FOLDER")]
    folder: Option<PathBuf>,
}

pub fn run(app: &App, args: &Args, grammar: clap::Command) -> Result<()> {
    let Some(name) = &args.folder else {
        return print_page(grammar);
    };
    if let Some(command) = grammar.find_subcommand(name) {
        return print_page(command.clone());
    }
    let folder = app.dir.join(name);
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(grammar, &folder))
        .context(format_args!("can't write to {}", folder.display()))?;
    app.advise(format!(
        "Wrote qrspi.1, and a page for each command, to {}",
        safe(folder.display())
    ));
    Ok(())
}

fn print_page(command: clap::Command) -> Result<()> {
    let mut page = Vec::new();
    clap_mangen::Man::new(command)
        .render(&mut page)
        .context("can't make the page")?;
    out(String::from_utf8_lossy(&page).trim_end());
    Ok(())
}
