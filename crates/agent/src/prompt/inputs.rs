//! What goes into a prompt. A step gets the inputs that it names, and there is no way for it to get
//! another.

use qrspi_io::text;
use qrspi_model::{
    Answer, Error, Feedback, FeedbackKind, LayerName, Pipeline, PlanFacts, Question, Result,
    Source, Step, TicketComment, TicketText,
};

use super::templates::Vars;
use crate::artifact::{done_when, plan};
use crate::markdown::Document;
use crate::protected::allowed_paths;

/// A prompt must leave the model room to work.
const MAX_DIFF_BYTES: usize = 200_000;
const MAX_COMMENT_BYTES: usize = 65_536;

/// Where inputs are read from.
pub trait Sources {
    /// The ticket's text, if this clone has it.
    fn ticket(&self) -> Option<TicketText>;
    /// One of the ticket's artifacts, by its name without `.md`.
    fn artifact(&self, name: &str) -> Result<Option<String>>;
    /// The plan's slices, with their layers.
    fn plan(&self) -> &PlanFacts;
    /// The patch of one slice, or of all.
    fn diff(&self, slice: Option<LayerName>) -> Result<String>;
}

/// Makes [`Vars`] of pairs.
pub fn vars<const N: usize>(pairs: [(&str, String); N]) -> Vars {
    pairs
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

/// The inputs of `step` on `layer`.
pub fn for_step(
    pipeline: &Pipeline,
    step: &Step,
    layer: LayerName,
    sources: &dyn Sources,
) -> Result<Vars> {
    let mut values = Vars::new();
    for input in &step.inputs {
        let value = match &input.source {
            Source::Ticket => ticket(sources),
            Source::Diff => diff(&sources.diff(step.per_slice.then_some(layer))?),
            Source::Artifact {
                name,
                section,
                previous,
            } => {
                let input = ArtifactInput {
                    name,
                    section: section.as_deref(),
                    previous: *previous,
                    writer: pipeline.writer(name),
                    reader: step,
                    layer,
                    sources,
                };
                input.read()?
            }
        };
        values.insert(input.variable.clone(), value);
    }
    Ok(values)
}

/// An artifact, or a part of one, that the step `reader` is given on `layer`.
struct ArtifactInput<'a> {
    name: &'a str,
    section: Option<&'a str>,
    /// Whether it is that of the slice before the reader's.
    previous: bool,
    writer: Option<&'a Step>,
    reader: &'a Step,
    layer: LayerName,
    sources: &'a dyn Sources,
}

impl ArtifactInput<'_> {
    fn read(&self) -> Result<String> {
        if !self.writer.is_some_and(|writer| writer.per_slice) {
            return self.read_single();
        }
        if self.readers_slice().is_none() {
            return self.read_of_every_slice();
        }
        let below = self
            .sources
            .plan()
            .layers()
            .take_while(|it| *it != self.layer);
        let layer = if self.previous {
            below.last()
        } else {
            Some(self.layer)
        };
        let text = layer.map(|layer| self.read_of_slice(layer)).transpose()?;
        Ok(text.flatten().unwrap_or_default())
    }

    fn read_single(&self) -> Result<String> {
        let Some(text) = self.sources.artifact(self.name)? else {
            let problem = format!(
                "{}.md is gone from the stack, and the {} step needs it",
                self.name, self.reader.name
            );
            return Err(Error::failed(problem).hint("put it back with a commit on its branch"));
        };
        Ok(self.wanted_part(&text))
    }

    fn read_of_slice(&self, layer: LayerName) -> Result<Option<String>> {
        let number = layer.slice().unwrap_or_default();
        let text = self.sources.artifact(&format!("{}-{number}", self.name))?;
        Ok(text.map(|text| self.wanted_part(&text)))
    }

    fn read_of_every_slice(&self) -> Result<String> {
        let mut all = String::new();
        for (number, layer) in (1..).zip(self.sources.plan().layers()) {
            if let Some(text) = self.read_of_slice(layer)? {
                all += &format!("Slice {number}:\n\n{text}\n\n");
            }
        }
        Ok(all)
    }

    fn wanted_part(&self, text: &str) -> String {
        if let Some(section) = self.section {
            return plan::section(text, section).into();
        }
        match self.readers_slice() {
            Some(number) if self.writer.is_some_and(|writer| writer.sliced) => {
                SliceSection::find(text, number).body
            }
            _ => text.trim().to_owned(),
        }
    }

    /// The number in the plan of the slice that the reader works on, if it works on one at a time.
    fn readers_slice(&self) -> Option<u32> {
        let place = self.sources.plan().place_of(self.layer);
        place.filter(|_| self.reader.per_slice)
    }
}

/// One slice's section of a sliced artifact. It is empty for a slice that has been dropped.
#[derive(Default)]
struct SliceSection {
    title: String,
    body: String,
}

impl SliceSection {
    fn find(text: &str, number: u32) -> Self {
        let slices = plan::slices(&Document::parse(text)).unwrap_or_default();
        match slices.get(number as usize - 1) {
            Some(slice) => Self {
                title: slice.title.clone(),
                body: slice.body.to_owned(),
            },
            None => Self::default(),
        }
    }

    fn written_by(step: &Step, number: u32, sources: &dyn Sources) -> Result<Self> {
        let text = sources.artifact(&step.writes)?.unwrap_or_default();
        Ok(Self::find(&text, number))
    }
}

/// What the plan says of one slice, and nothing of the others.
#[derive(Default)]
pub struct SliceBrief {
    /// `slice`, `slice_title` and `done_when`.
    pub vars: Vars,
    /// The commands that show it to be done.
    pub done_when: Vec<String>,
    /// The protected paths that its `Allows:` lines unlock.
    pub allows: Vec<String>,
}

impl SliceBrief {
    /// Reads the slice with this `number` in the plan. With no plan, only the ticket can allow a path.
    pub fn read(pipeline: &Pipeline, number: u32, sources: &dyn Sources) -> Result<Self> {
        let mut planned = SliceSection::default();
        let mut approved_text = String::new();
        if let Some(plan_step) = pipeline.plan_step() {
            planned = SliceSection::written_by(plan_step, number, sources)?;
            for step in pipeline.sliced_steps() {
                approved_text += &SliceSection::written_by(step, number, sources)?.body;
                approved_text += "\n\n";
            }
        } else {
            approved_text = ticket(sources);
        }
        let done_when = done_when(&planned.body).unwrap_or_default();
        let vars = vars([
            ("slice", number.to_string()),
            ("slice_title", planned.title),
            ("done_when", done_when.join("\n")),
        ]);
        Ok(Self {
            vars,
            done_when,
            allows: allowed_paths(&approved_text),
        })
    }
}

/// Named texts as elements, leaving out those that are empty.
pub fn tagged<'a>(texts: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let mut elements = Vec::new();
    for (name, text) in texts {
        let text = text.trim();
        if !text.is_empty() {
            elements.push(format!("<{name}>\n{text}\n</{name}>"));
        }
    }
    elements.join("\n")
}

/// The ticket as Markdown; empty if this clone does not have it.
pub fn ticket(sources: &dyn Sources) -> String {
    sources
        .ticket()
        .as_ref()
        .map(markdown_of)
        .unwrap_or_default()
}

/// A ticket's words as Markdown.
pub fn markdown_of(text: &TicketText) -> String {
    format!("# {}\n\n{}", text.title, text.body.trim())
}

/// The comments on a ticket as elements, none of which can pass for another.
pub fn ticket_comments(all: &[TicketComment]) -> String {
    let element = |comment: &TicketComment| {
        let author = escape_attribute(&comment.author);
        let text = escape_comment(&comment.body);
        format!("<comment author=\"{author}\">\n{text}\n</comment>")
    };
    all.iter().map(element).collect::<Vec<_>>().join("\n")
}

/// A patch, cut to what a prompt can hold.
pub fn diff(patch: &str) -> String {
    text::head(patch, MAX_DIFF_BYTES)
}

/// Comments as elements, none of which can pass for another.
pub fn feedback(all: &[Feedback]) -> String {
    let elements: Vec<_> = all.iter().map(comment_element).collect();
    elements.join("\n")
}

/// Questions, each with its answers, as elements.
pub fn questions<'a>(all: impl IntoIterator<Item = &'a Question>) -> String {
    let mut elements = Vec::new();
    for question in all {
        elements.push(format!("<question>\n{}\n</question>", question.text));
        for Answer { by, text } in &question.answers {
            let author = escape_attribute(by);
            elements.push(format!("<answer author=\"{author}\">\n{text}\n</answer>"));
        }
    }
    // These were put in so that the text does nothing on a forge.
    elements.join("\n").replace('\u{200b}', "")
}

fn comment_element(feedback: &Feedback) -> String {
    let id = &feedback.id;
    let author = escape_attribute(&feedback.author);
    let kind = match feedback.kind {
        FeedbackKind::Approval => "approval",
        FeedbackKind::ChangeRequest => "change request",
        FeedbackKind::Comment => "comment",
        FeedbackKind::BotComment => "comment by a bot",
        FeedbackKind::TicketEdit => "change to the ticket",
    };
    let mut attributes = format!("id=\"{id}\" author=\"{author}\" kind=\"{kind}\"");
    if feedback.follows_approval.is_some() {
        attributes += " after=\"their approval\"";
    }
    let mut content = String::new();
    if let Some(thread) = &feedback.thread {
        attributes += &format!(" at=\"{}\"", escape_attribute(&thread.place));
        for (author, text) in &thread.earlier {
            let author = escape_attribute(author);
            let text = escape_comment(text);
            content += &format!("<earlier author=\"{author}\">{text}</earlier>\n");
        }
    }
    content += &escape_comment(&feedback.text);
    format!("<comment {attributes}>\n{content}\n</comment>")
}

fn escape_attribute(value: &str) -> String {
    text::one_line(value, 500).replace('"', "&quot;")
}

fn escape_comment(text: &str) -> String {
    text::head(text.trim(), MAX_COMMENT_BYTES)
        .replace("<comment", "&lt;comment")
        .replace("</comment", "&lt;/comment")
}
