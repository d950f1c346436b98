use qrspi::config::{CONFIG_PATH, ForgeKind};
use qrspi::model::Result;
use qrspi::{Config, Engine};
use serde_json::json;

use crate::context::App;
use crate::ui::json;
use crate::ui::terminal::{hanging, out, safe};

const SKILLS: [(&str, &str); 3] = [
    ("work", include_str!("../skills/work.md")),
    ("batch", include_str!("../skills/batch.md")),
    ("feature", include_str!("../skills/feature.md")),
];

#[derive(clap::Args)]
pub struct Args {
    /// The forge, where the remote's address does not show it
    #[arg(long, value_name = "KIND", ignore_case = true)]
    forge: Option<Forge>,
    /// The forge's front page, where the remote's address does not show it
    #[arg(long, requires = "forge")]
    url: Option<String>,
    /// Instead, copy the prompts, templates and pipelines out for editing
    #[arg(long, conflicts_with = "forge")]
    templates: bool,
    /// Instead, write Claude Code skills that call qrspi
    #[arg(long, conflicts_with = "forge")]
    skills: bool,
    /// Instead, write a GitHub Actions workflow that works the tickets
    #[arg(long, conflicts_with_all = ["forge", "templates", "skills"])]
    actions: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Forge {
    Local,
    Github,
    Gitea,
    Gitlab,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    if args.templates || args.skills {
        copy_out(app, args)
    } else if args.actions {
        write_workflow(app)
    } else {
        write_config(app, args)
    }
}

fn write_config(app: &App, args: &Args) -> Result<()> {
    let mut config = Config::default();
    config.forge.url.clone_from(&args.url);
    config.forge.kind = args.forge.map(|forge| match forge {
        Forge::Local => ForgeKind::Local,
        Forge::Github => ForgeKind::Github,
        Forge::Gitea => ForgeKind::Gitea,
        Forge::Gitlab => ForgeKind::Gitlab,
    });
    let engine = app.builder().config(config).build()?;
    let text = engine.init()?;
    if app.json {
        json::event(&engine, "wrote", json!({"path": CONFIG_PATH, "text": text}));
        return Ok(());
    }
    out(format!(
        "Wrote {CONFIG_PATH}:\n\n{}",
        textwrap::indent(&safe(text), "  ")
    ));
    out("Read it over and commit it. To check the set-up: qrspi doctor");
    if engine.ignores_config()? {
        out("Git ignores .qrspi/ here, so add the line `!/.qrspi/` to .gitignore first.");
    }
    Ok(())
}

fn write_workflow(app: &App) -> Result<()> {
    let engine = app.engine()?;
    report_written(app, &engine, engine.init_actions()?);
    let advice = "It needs a GitHub App; the variables QRSPI_SOURCE, QRSPI_REVISION and \
                  QRSPI_APP_ID; and as secrets QRSPI_APP_PRIVATE_KEY and the API keys that it \
                  names. Set those up, as qrspi's docs/actions.md says, and then commit it to \
                  trunk.";
    app.advise(hanging("", "", advice));
    Ok(())
}

fn copy_out(app: &App, args: &Args) -> Result<()> {
    let engine = app.engine()?;
    let mut written = Vec::new();
    if args.templates {
        written.extend(engine.copy_templates()?);
    }
    if args.skills {
        let files = SKILLS
            .map(|(name, text)| (format!(".claude/skills/qrspi-{name}/SKILL.md"), text.into()));
        written.extend(engine.write_new(files)?);
    }
    for path in &written {
        report_written(app, &engine, path);
    }
    if written.is_empty() {
        app.advise("They are all there already, and were left as they are.");
    } else if args.templates {
        app.advise("Delete those that you don't change, so that they follow later releases.");
    }
    Ok(())
}

fn report_written(app: &App, engine: &Engine, path: &str) {
    if app.json {
        json::event(engine, "wrote", json!({"path": path}));
    } else {
        out(format!("wrote {path}"));
    }
}
