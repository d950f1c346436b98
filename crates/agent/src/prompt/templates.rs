//! Prompts, artifact templates, and the text of tickets, PRs and commits.

use std::collections::BTreeMap;

use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use qrspi_model::{Error, Result, Step};

/// The values of a template's variables. All are text, and none is ever read as a template itself.
pub type Vars = BTreeMap<String, String>;

/// One template's source.
pub struct TemplateFile {
    /// Its name under `.qrspi-templates/`, such as `prompts/design.md`.
    pub name: String,
    /// Where it came from, for errors.
    pub origin: String,
    /// Its text.
    pub text: String,
}

/// Every template, checked.
pub struct Templates {
    jinja: Environment<'static>,
    /// Each file, with the variables that it uses.
    files: BTreeMap<String, (TemplateFile, Vec<String>)>,
}

const PROMPT: &str = "ticket_id output template guidance discarded verify check_scripts";
const SLICE: &str = "slice slice_title done_when failures";
const PR: &str = "ticket_id title layer slice slices slice_title";

/// The variables of a template that belongs to no step.
fn fixed_variables(name: &str) -> Option<String> {
    Some(match name.strip_suffix(".md")? {
        "prompts/revise-document" | "prompts/answer" => {
            format!("{PROMPT} ticket stage artifacts files earlier feedback failures")
        }
        "prompts/revise-code" => format!("{PROMPT} {SLICE} brief diff feedback"),
        "prompts/conflict" => format!("{PROMPT} layer onto conflicts diff artifacts done_when"),
        "prompts/retry" => "attempt max_attempts problem output".into(),
        "prompts/carry-on" => "output".into(),
        "prompts/context" => "context look_first".into(),
        "prompts/critic" => "step inputs result diff checklist output".into(),
        "prompts/interview" => "request conversation last output".into(),
        "prompts/feature" => "request conversation last output in_flight proposal".into(),
        "ticket" => "title body".into(),
        "revision-log" => "layer outcome entries".into(),
        "pr/title" => PR.into(),
        "pr/body" => {
            format!(
                "{PR} stage next deferred summary pr_summary failure checklist stack files solo_approve reference"
            )
        }
        "commits/step" => "ticket_id title step code slice slice_title".into(),
        "commits/revise" => "ticket_id layer reviewers".into(),
        "commits/merge" => "ticket_id layer title pr approvers".into(),
        other => other.starts_with("artifacts/").then(String::new)?,
    })
}

impl Templates {
    /// Checks `files`, of which a later one replaces an earlier one of the same name. A step's prompt is checked
    /// later, by [`Templates::check_step`].
    pub fn load(files: impl IntoIterator<Item = TemplateFile>) -> Result<Self> {
        let mut jinja = Environment::new();
        jinja.set_undefined_behavior(UndefinedBehavior::Strict);
        jinja.set_auto_escape_callback(|_| AutoEscape::None);
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        let mut templates = Self {
            jinja,
            files: BTreeMap::new(),
        };
        for file in files {
            if file.name.starts_with("prompts/") && file.text.trim().is_empty() {
                return Err(Error::usage(format!("{} is empty", file.origin))
                    .hint("write the prompt, or delete the file"));
            }
            let name = file.name.clone();
            let jinja = &mut templates.jinja;
            jinja
                .add_template_owned(name.clone(), file.text.clone())
                .map_err(|error| faulty(&file, &error))?;
            let used = jinja
                .get_template(&name)
                .map_err(|error| faulty(&file, &error))?
                .undeclared_variables(false);
            let used: Vec<_> = used
                .into_iter()
                .filter(|name| jinja.globals().all(|(global, _)| global != name))
                .collect();
            let samples = used
                .iter()
                .map(|name| (name.clone(), "1".to_owned()))
                .collect();
            templates.files.insert(name.clone(), (file, used));
            fixed_variables(&name)
                .map_or(Ok(()), |known| templates.check_variables(&name, &known))?;
            // An unknown filter shows only when it is reached, and it is better met before any agent has run.
            templates.render(&name, &samples)?;
        }
        Ok(templates)
    }

    /// Fails unless the prompt of `step` exists, and uses only what the step is given.
    pub fn check_step(&self, step: &Step) -> Result<()> {
        let inputs: Vec<_> = step
            .inputs
            .iter()
            .map(|input| input.variable.as_str())
            .collect();
        let known = format!(
            "{PROMPT} {} {}",
            inputs.join(" "),
            if step.per_slice { SLICE } else { "" }
        );
        self.check_variables(&format!("prompts/{}.md", step.prompt), &known)
    }

    /// Whether `name` is that of a template with a job of its own, which no step's prompt can take.
    pub fn is_reserved(name: &str) -> bool {
        !name.starts_with("artifacts/") && fixed_variables(name).is_some()
    }

    /// Fills in the template called `name`. A variable that `vars` lacks is empty.
    pub fn render(&self, name: &str, vars: &Vars) -> Result<String> {
        let (file, used) = self.file(name)?;
        let values: BTreeMap<_, _> = used
            .iter()
            .map(|name| (name, vars.get(name).map_or("", String::as_str)))
            .collect();
        let text = self
            .jinja
            .get_template(name)
            .and_then(|template| template.render(values));
        Ok(text
            .map_err(|error| faulty(file, &error))?
            .trim()
            .to_owned())
    }

    /// The template of the artifact called `name`.
    pub fn artifact(&self, name: &str) -> Result<String> {
        self.render(&format!("artifacts/{name}.md"), &Vars::new())
    }

    fn file(&self, name: &str) -> Result<&(TemplateFile, Vec<String>)> {
        self.files.get(name).ok_or_else(|| {
            Error::usage(format!("there is no template {name}"))
                .hint(format!("write .qrspi-templates/{name}"))
        })
    }

    /// Finds unknown variables, even in branches that are seldom taken.
    fn check_variables(&self, name: &str, known: &str) -> Result<()> {
        let (file, used) = self.file(name)?;
        let known = Vec::from_iter(known.split_whitespace());
        let line_of = |name: &str| {
            let in_tag = format!(r"\{{[{{%][^}}]*?\b({})\b", regex::escape(name));
            let at = regex::Regex::new(&in_tag)
                .ok()
                .and_then(|pattern| Some(pattern.captures(&file.text)?.get(1)?.start()));
            file.text[..at.unwrap_or(0)].matches('\n').count() + 1
        };
        let unknown = used.iter().filter(|name| !known.contains(&name.as_str()));
        let Some((line, name)) = unknown.map(|name| (line_of(name), name)).min() else {
            return Ok(());
        };
        let hint = if known.is_empty() {
            "it has no variables".into()
        } else {
            format!("it has {}", known.join(", "))
        };
        Err(Error::usage(format!("{}:{line}: unknown variable `{name}`", file.origin)).hint(hint))
    }
}

fn faulty(file: &TemplateFile, error: &minijinja::Error) -> Error {
    let detail = error
        .detail()
        .map_or(String::new(), |detail| format!(": {detail}"));
    Error::usage(format!(
        "{}:{}: {}{detail}",
        file.origin,
        error.line().unwrap_or(1),
        error.kind()
    ))
    .hint("templates are written in Jinja; delete the file to go back to the built-in one")
}
