use qrspi::Config;
use qrspi::config::{CONFIG_PATH, ForgeKind};
use qrspi::model::Result;

use crate::app::App;
use crate::terminal::{self, out, safe};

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
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    if args.templates || args.skills {
        return copy_out(app, args);
    }
    if args.actions {
        wrote(app, app.engine()?.init_actions()?);
        app.advise(terminal::hanging(
            "",
            "",
            "It needs a GitHub App; the variables QRSPI_SOURCE, QRSPI_REVISION and QRSPI_APP_ID; and as secrets \
             QRSPI_APP_PRIVATE_KEY and the API keys that it names. Set those up, as qrspi's docs/actions.md says, and \
             then commit it to trunk.",
        ));
        return Ok(());
    }
    let mut config = Config::default();
    config.forge.url.clone_from(&args.url);
    config.forge.kind = args.forge.map(|forge| match forge {
        Forge::Local => ForgeKind::Local,
        Forge::Github => ForgeKind::Github,
        Forge::Gitea => ForgeKind::Gitea,
    });
    let engine = app
        .builder(app.dir.clone(), app.env.clone())
        .config(config)
        .build()?;
    let text = engine.init()?;
    if app.json {
        terminal::json_line(
            &serde_json::json!({"event": "wrote", "path": CONFIG_PATH, "text": text}),
        );
    } else {
        out(format!(
            "Wrote {CONFIG_PATH}:\n\n{}",
            textwrap::indent(&safe(text), "  ")
        ));
        out("Read it over and commit it. To check the set-up: qrspi doctor");
        if engine.ignores_config()? {
            out("Git ignores .qrspi/ here, so add the line `!/.qrspi/` to .gitignore first.");
        }
    }
    Ok(())
}

const SKILLS: [(&str, &str); 3] = [
    ("work", include_str!("../skills/work.md")),
    ("batch", include_str!("../skills/batch.md")),
    ("feature", include_str!("../skills/feature.md")),
];

fn copy_out(app: &App, args: &Args) -> Result<()> {
    let engine = app.engine()?;
    let mut written = if args.templates {
        engine.copy_templates()?
    } else {
        Vec::new()
    };
    let skills = SKILLS.iter().filter(|_| args.skills);
    written.extend(engine.write_new(skills.map(|(name, text)| {
        (
            format!(".claude/skills/qrspi-{name}/SKILL.md"),
            (*text).into(),
        )
    }))?);
    written.iter().for_each(|path| wrote(app, path));
    match written.len() {
        _ if app.json => {}
        0 => out("They are all there already, and were left as they are."),
        _ if args.templates => {
            out("Delete those that you don't change, so that they follow later releases.")
        }
        _ => {}
    }
    Ok(())
}

fn wrote(app: &App, path: &str) {
    if app.json {
        terminal::json_line(&serde_json::json!({"event": "wrote", "path": path}));
    } else {
        out(format!("wrote {path}"));
    }
}
