//! Prompts, artifact templates, and the text of tickets, PRs and commits.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::Arc;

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
    files: Arc<BTreeMap<String, TemplateFile>>,
    /// The variables that each template uses.
    variables: BTreeMap<String, Vec<String>>,
}

/// The variables that every prompt has.
const PROMPT: &str = "ticket_id output template guidance discarded verify check_scripts";
/// The variables that a prompt for one slice has besides.
const SLICE: &str = "slice slice_title done_when failures";
/// The variables that a prompt for changing a built slice has besides.
const CODE: &str = "ticket design brief diff summary commit_message";
/// The variables that a PR's title and body both have.
const PR: &str = "ticket_id title layer slice slices slice_title";

/// The variables of a template that belongs to no step.
fn fixed_variables(name: &str) -> Option<String> {
    Some(match name.strip_suffix(".md")? {
        "prompts/revise-document" | "prompts/answer" => {
            format!(
                "{PROMPT} ticket earlier_ticket stage artifacts files earlier feedback failures built_on"
            )
        }
        "prompts/revise-code" => format!("{PROMPT} {SLICE} {CODE} earlier_ticket feedback"),
        "prompts/amend-document" => format!("{PROMPT} artifacts files earlier changes reasons"),
        "prompts/amend-code" => format!("{PROMPT} {SLICE} {CODE} changes reasons"),
        "prompts/conflict" => {
            format!("{PROMPT} layer onto conflicts causes base diff artifacts done_when")
        }
        "prompts/ask" => "ask questions".into(),
        "prompts/discussion" => "comments images left_out".into(),
        "prompts/old-code" => "left_out".into(),
        "learn" => "tickets comments".into(),
        "commits/amend" | "commits/ask" => "ticket_id layer".into(),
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
                "{PR} stage next deferred summary pr_summary failure checklist stack files \
                 solo_approve solo_request reference logs commit_message whole_message whole landing \
                 decisions open_questions diagram changed summary_is_old look_closely checks \
                 question replaces amends"
            )
        }
        "commits/step" => "ticket_id title step code slice slice_title".into(),
        "commits/revise" => "ticket_id layer reviewers".into(),
        "commits/merge" => "ticket_id layer message title pr pr_link approvers co_authors".into(),
        other if other.starts_with("artifacts/") => String::new(),
        _ => return None,
    })
}

impl Templates {
    /// Checks `files`, of which a later one replaces an earlier one of the same name. A step's
    /// prompt is checked later, by [`Templates::check_step`].
    pub fn load(files: impl IntoIterator<Item = TemplateFile>) -> Result<Self> {
        let named = files.into_iter().map(|file| (file.name.clone(), file));
        let files = Arc::new(BTreeMap::from_iter(named));
        let sources = files.clone();
        let mut jinja = Environment::new();
        jinja.set_loader(move |name| Ok(sources.get(name).map(|file| file.text.clone())));
        jinja.set_undefined_behavior(UndefinedBehavior::Strict);
        jinja.set_auto_escape_callback(|_| AutoEscape::None);
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        let mut templates = Self {
            jinja,
            files: files.clone(),
            variables: BTreeMap::new(),
        };
        for file in files.values() {
            templates.add(file)?;
            // Most runs use few templates, so each is compiled again when it is first needed.
            templates.jinja.clear_templates();
        }
        Ok(templates)
    }

    fn add(&mut self, file: &TemplateFile) -> Result<()> {
        if file.name.starts_with("prompts/") && file.text.trim().is_empty() {
            return Err(Error::usage(format!("{} is empty", file.origin))
                .hint("write the prompt, or delete the file"));
        }
        let name = &file.name;
        let variables = self
            .variables_of(name)
            .map_err(|error| self.error(file, &error))?;
        let samples = variables.iter().map(|name| (name.clone(), "1".to_owned()));
        let samples: Vars = samples.collect();
        self.variables.insert(name.clone(), variables);
        if let Some(known) = fixed_variables(name) {
            self.check_variables(name, &known)?;
        }
        // An unknown filter shows only when it is reached, which should be before any agent runs.
        self.render(name, &samples)?;
        Ok(())
    }

    /// The variables that the template called `name` uses.
    fn variables_of(&self, name: &str) -> Result<Vec<String>, minijinja::Error> {
        let template = self.jinja.get_template(name)?;
        let mut variables = template.undeclared_variables(false);
        for (global, _) in self.jinja.globals() {
            variables.remove(global);
        }
        Ok(variables.into_iter().collect())
    }

    /// Fails unless the prompt of `step` exists, and uses only what the step is given.
    pub fn check_step(&self, step: &Step) -> Result<()> {
        let mut known = vec![PROMPT];
        known.extend(step.inputs.iter().map(|input| input.variable.as_str()));
        if step.per_slice {
            known.push(SLICE);
        }
        let known = known.join(" ");
        self.check_variables(&format!("prompts/{}.md", step.prompt), &known)
    }

    /// Whether `name` is that of a template with a job of its own, which no step's prompt can take.
    pub fn is_reserved(name: &str) -> bool {
        !name.starts_with("artifacts/") && fixed_variables(name).is_some()
    }

    /// Fills in the template called `name`. A variable that `vars` lacks is empty.
    pub fn render(&self, name: &str, vars: &Vars) -> Result<String> {
        let (file, variables) = self.get(name)?;
        let values: BTreeMap<_, _> = variables
            .iter()
            .map(|name| (name, vars.get(name).map_or("", String::as_str)))
            .collect();
        let text = self
            .jinja
            .get_template(name)
            .and_then(|template| template.render(values))
            .map_err(|error| self.error(file, &error))?;
        Ok(text.trim().to_owned())
    }

    /// The template of the artifact called `name`.
    pub fn artifact(&self, name: &str) -> Result<String> {
        self.render(&format!("artifacts/{name}.md"), &Vars::new())
    }

    /// A template's file, and the variables that it uses.
    fn get(&self, name: &str) -> Result<(&TemplateFile, &Vec<String>)> {
        let found = self.files.get(name).zip(self.variables.get(name));
        found.ok_or_else(|| {
            Error::usage(format!("there is no template {name}"))
                .hint(format!("write .qrspi-templates/{name}"))
        })
    }

    /// What Jinja's `error` in `file` comes to. Its cause may be in a template that `file` includes.
    fn error(&self, file: &TemplateFile, mut error: &minijinja::Error) -> Error {
        while let Some(cause) = error.source().and_then(|it| it.downcast_ref()) {
            error = cause;
        }
        let at_fault = error.name().and_then(|name| self.files.get(name));
        let origin = &at_fault.unwrap_or(file).origin;
        let line = error.line().unwrap_or(1);
        let detail = error
            .detail()
            .map_or(String::new(), |detail| format!(": {detail}"));
        Error::usage(format!("{origin}:{line}: {}{detail}", error.kind()))
            .hint("templates are written in Jinja; delete the file to go back to the built-in one")
    }

    /// Finds unknown variables, even in branches that are seldom taken.
    fn check_variables(&self, name: &str, known: &str) -> Result<()> {
        let (file, variables) = self.get(name)?;
        let known: Vec<_> = known.split_whitespace().collect();
        let unknown = variables
            .iter()
            .filter(|name| !known.contains(&name.as_str()));
        let first = unknown
            .map(|name| (line_of_use(&file.text, name), name))
            .min();
        let Some((line, name)) = first else {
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

/// The number of the first line of `text` that has `variable` in a tag.
fn line_of_use(text: &str, variable: &str) -> usize {
    let in_tag = format!(r"\{{[{{%][^}}]*?\b{}\b", regex::escape(variable));
    let pattern = regex::Regex::new(&in_tag).ok();
    let found = pattern.and_then(|pattern| pattern.find(text));
    let offset = found.map_or(0, |found| found.end());
    text[..offset].matches('\n').count() + 1
}

#[cfg(test)]
mod tests {
    use super::{TemplateFile, Templates};

    #[test]
    fn a_fault_in_an_included_template_is_shown_where_it_is() {
        for (included, expected) in [
            ("\n{% if %}", "own/b.md:2: syntax error"),
            ("\n\n{{ 1 | nope }}", "own/b.md:3: unknown filter"),
        ] {
            let files = [("a.md", "{% include 'b.md' %}"), ("b.md", included)];
            let files = files.map(|(name, text)| TemplateFile {
                name: name.into(),
                origin: format!("own/{name}"),
                text: text.into(),
            });
            let message = Templates::load(files).err().unwrap().message;
            assert!(message.starts_with(expected), "{message}");
        }
    }
}
