//! What goes into a prompt. A step gets the inputs that it names, and there is no way for it to get another.

use qrspi_model::{
    Error, Feedback, FeedbackKind, LayerName, Pipeline, Result, Source, Step, TicketText,
};

use crate::markdown::Document;
use crate::protected::allowed_paths;
use crate::{Vars, plan};
use qrspi_io::text;

/// A prompt must leave the model room to work.
const MAX_DIFF_BYTES: usize = 200_000;
const MAX_COMMENT_BYTES: usize = 65_536;

/// Where inputs are read from.
pub trait Sources {
    /// The ticket's text, if this clone has it.
    fn ticket(&self) -> Option<TicketText>;
    /// One of the ticket's artifacts, by its name without `.md`.
    fn artifact(&self, name: &str) -> Result<Option<String>>;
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
    let value = |source: &Source| match source {
        Source::Ticket => Ok(ticket(sources)),
        Source::Diff => Ok(diff(&sources.diff(Some(layer).filter(|_| step.per_slice))?)),
        Source::Artifact {
            name,
            section,
            previous,
        } => {
            let writer = pipeline.writer(name);
            let own = layer.slice().filter(|_| step.per_slice);
            let part = |text: &str| match (section, own) {
                (Some(section), _) => {
                    let document = Document::parse(text);
                    document
                        .find(section)
                        .map_or("", |index| plan::body(&document, index))
                        .into()
                }
                (None, Some(number)) if writer.is_some_and(|writer| writer.sliced) => {
                    own_part(text, number).1
                }
                _ => text.trim().to_owned(),
            };
            let of_slice = |number: u32| {
                Ok(sources
                    .artifact(&format!("{name}-{number}"))?
                    .map(|text| part(&text)))
            };
            match (writer.is_some_and(|writer| writer.per_slice), own) {
                (true, Some(number)) => {
                    of_slice(number - u32::from(*previous)).map(Option::unwrap_or_default)
                }
                (true, None) => {
                    let labelled = |number| {
                        Ok(of_slice(number)?.map(|text| format!("Slice {number}:\n\n{text}\n\n")))
                    };
                    (1..=layer.slice().unwrap_or(0))
                        .filter_map(|number| labelled(number).transpose())
                        .collect()
                }
                (false, _) => sources
                    .artifact(name)?
                    .map(|text| part(&text))
                    .ok_or_else(|| {
                        Error::failed(format!(
                            "{name}.md is gone from the stack, and the {} step needs it",
                            step.name
                        ))
                        .hint("put it back with a commit on its branch")
                    }),
            }
        }
    };
    step.inputs
        .iter()
        .map(|input| Ok((input.variable.clone(), value(&input.source)?)))
        .collect()
}

/// The title and text of slice `number` in a sliced artifact. One that has been dropped from it has neither.
fn own_part(text: &str, number: u32) -> (String, String) {
    let slices = plan::slices(&Document::parse(text)).unwrap_or_default();
    slices
        .get(number as usize - 1)
        .map(|slice| (slice.title.clone(), slice.body.to_owned()))
        .unwrap_or_default()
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
    /// Reads slice `number`. With no plan, only the ticket can allow a path.
    pub fn read(pipeline: &Pipeline, number: u32, sources: &dyn Sources) -> Result<Self> {
        let part = |step: &Step| {
            Ok(own_part(
                &sources.artifact(&step.writes)?.unwrap_or_default(),
                number,
            ))
        };
        let (title, plan) = pipeline
            .plan_step()
            .map(part)
            .transpose()?
            .unwrap_or_default();
        let done_when = plan::done_when(&plan).unwrap_or_default();
        let text = match pipeline.plan_step() {
            Some(_) => pipeline
                .sliced_steps()
                .map(|step| Ok(part(step)?.1 + "\n\n"))
                .collect::<Result<_>>()?,
            None => ticket(sources),
        };
        let vars = vars([
            ("slice", number.to_string()),
            ("slice_title", title),
            ("done_when", done_when.join("\n")),
        ]);
        Ok(Self {
            vars,
            done_when,
            allows: allowed_paths(&text),
        })
    }
}

/// Named texts as elements, leaving out those that are empty.
pub fn tagged<'a>(texts: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let texts = texts
        .into_iter()
        .filter(|(_, text)| !text.trim().is_empty());
    texts
        .map(|(name, text)| format!("<{name}>\n{}\n</{name}>", text.trim()))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The ticket as Markdown; empty if this clone does not have it.
pub fn ticket(sources: &dyn Sources) -> String {
    sources
        .ticket()
        .map(|text| format!("# {}\n\n{}", text.title, text.body.trim()))
        .unwrap_or_default()
}

/// A patch, cut to what a prompt can hold.
pub fn diff(patch: &str) -> String {
    text::head(patch, MAX_DIFF_BYTES)
}

/// Comments as elements, none of which can pass for another.
pub fn feedback(all: &[Feedback]) -> String {
    let attribute = |value: &str| text::one_line(value, 500).replace('"', "&quot;");
    let quoted = |text: &str| {
        text::head(text.trim(), MAX_COMMENT_BYTES)
            .replace("<comment", "&lt;comment")
            .replace("</comment", "&lt;/comment")
    };
    let element = |feedback: &Feedback| {
        let kind = match feedback.kind {
            FeedbackKind::Approval => "approval",
            FeedbackKind::ChangeRequest => "change request",
            FeedbackKind::Comment => "comment",
            FeedbackKind::BotComment => "comment by a bot",
        };
        let thread = feedback.thread.as_ref();
        let at = thread.map_or(String::new(), |thread| {
            format!(" at=\"{}\"", attribute(&thread.place))
        });
        let earlier = thread.into_iter().flat_map(|thread| &thread.earlier);
        let earlier: String = earlier
            .map(|(who, text)| {
                format!(
                    "<earlier author=\"{}\">{}</earlier>\n",
                    attribute(who),
                    quoted(text)
                )
            })
            .collect();
        let id = &feedback.id;
        let author = attribute(&feedback.author);
        format!(
            "<comment id=\"{id}\" author=\"{author}\" kind=\"{kind}\"{at}>\n{earlier}{}\n</comment>",
            quoted(&feedback.text)
        )
    };
    all.iter().map(element).collect::<Vec<_>>().join("\n")
}
