//! Makes and changes issues. Each write looks first, and changes only what differs.

use qrspi_model::{Error, Link, NewTicket, Progress, Result, TicketId, TicketStatus};
use ring::digest::{SHA256, digest};

use super::Linear;
use super::graphql::incomplete;
use super::queries::locate::LocateIssue as Located;
use super::queries::update::IssueUpdateInput as Change;
use super::queries::{self as q, attach, block, create, update, viewer};
use super::scope::keys;
use super::settings::same;

impl Linear {
    fn existing(&self, id: &TicketId) -> Result<Located> {
        self.locate(&id.to_string())?.ok_or_else(|| id.unknown())
    }

    fn update(&self, issue: &Located, input: Change) -> Result<()> {
        self.mutate::<q::Update>(update::Variables {
            id: issue.id.clone(),
            input,
        })
        .map(drop)
    }

    pub(super) fn make(&self, new: &NewTicket) -> Result<TicketId> {
        let places = self.places()?;
        let parent = new
            .parent
            .as_ref()
            .map(|parent| self.existing(parent))
            .transpose()?;
        let of_parent = places
            .teams
            .iter()
            .find(|team| parent.iter().any(|parent| parent.team.id == team.id));
        let team = of_parent
            .or(places.teams.first().filter(|_| places.teams.len() == 1))
            .ok_or_else(|| {
                Error::usage("several teams are in scope").hint(format!(
                    "set the tracker's team to one of: {}",
                    keys(&places.teams).join(", ")
                ))
            })?;
        let mut projects = places.projects_of(team);
        if projects.len() > 1 {
            let message = format!("team {} has several projects of that name", team.key);
            return Err(Error::usage(message).hint("rename all but one"));
        }
        let id = uuid(&format!("issue {}", new.key));
        let made = self.mutate::<q::Create>(create::Variables {
            id: id.clone(),
            team: team.id.clone(),
            title: new.text.title.clone(),
            body: new.text.body.clone(),
            parent: parent.map(|parent| parent.id),
            project: projects.pop(),
            labels: places.label_of(team).map(|label| vec![label]),
        });
        match made {
            Ok(data) => data
                .issue_create
                .issue
                .ok_or_else(incomplete)?
                .identifier
                .parse(),
            // The id was taken by an earlier try, or this one worked and its reply was lost.
            Err(error) => self
                .locate(&id)
                .ok()
                .flatten()
                .ok_or(error)?
                .identifier
                .parse(),
        }
    }

    pub(super) fn relate(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let blocked = self.existing(id)?.id;
        let blocker = self.existing(blocker)?.id;
        let is_related = || {
            self.whole(&blocked)
                .map(|issue| issue.blockers().any(|other| other.id == blocker))
        };
        if is_related()? {
            return Ok(());
        }
        let add = |id| {
            let variables = block::Variables {
                id,
                blocker: blocker.clone(),
                blocked: blocked.clone(),
            };
            self.mutate::<q::Block>(variables).map(drop)
        };
        let Err(error) = add(Some(uuid(&format!("relation {blocker} {blocked}")))) else {
            return Ok(());
        };
        match is_related() {
            Ok(true) => Ok(()),
            // A relation that somebody removed may have kept its id.
            Ok(false) if error.message.contains("conflict on insert") => add(None),
            _ => Err(error),
        }
    }

    pub(super) fn choose(&self, id: &TicketId) -> Result<()> {
        let issue = self.existing(id)?;
        let mut change = Change::default();
        if !same(&issue.state.name, &self.statuses.selected) {
            change.state_id = Some(self.state(&issue.team.key, &self.statuses.selected)?);
        }
        if issue.assignee.is_none() && issue.delegate.is_none() {
            let viewer = self.query::<q::Viewer>(viewer::Variables)?.viewer;
            *(if viewer.app {
                &mut change.delegate_id
            } else {
                &mut change.assignee_id
            }) = Some(viewer.id);
        } else if change.state_id.is_none() {
            return Ok(());
        }
        self.update(&issue, change)
    }

    pub(super) fn tell(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        let issue = self.existing(id)?;
        let name = self.statuses.name(progress);
        let stays = match self
            .statuses
            .status(&issue.state.name, &issue.state.type_, issue.trashed)
        {
            // Any other status would undo a person's decision.
            TicketStatus::Cancelled => return Ok(()),
            TicketStatus::Done => progress == Progress::Done,
            _ => same(&issue.state.name, name),
        };
        // The status goes last, as the sign that all was said, but does not depend on a link that is refused.
        let attached = links.iter().try_for_each(|link| self.attach(&issue, link));
        if !stays && !attached.as_ref().is_err_and(Error::is_retryable) {
            self.update(
                &issue,
                Change {
                    state_id: Some(self.state(&issue.team.key, name)?),
                    ..Change::default()
                },
            )?;
        }
        attached
    }

    fn attach(&self, issue: &Located, Link { title, url }: &Link) -> Result<()> {
        let is_there = issue
            .attachments
            .nodes
            .iter()
            .any(|other| other.url == *url && other.title == *title);
        if is_there || !url.starts_with("http") {
            return Ok(());
        }
        let variables = attach::Variables {
            issue: issue.id.clone(),
            title: title.clone(),
            url: url.clone(),
        };
        self.mutate::<q::Attach>(variables).map(drop)
    }
}

/// A UUID that depends only on `name`. It is marked as a random one, since Linear takes no other kind.
fn uuid(name: &str) -> String {
    let hash = digest(&SHA256, format!("qrspi {name}").as_bytes());
    let bits = hash
        .as_ref()
        .iter()
        .take(16)
        .fold(0, |bits, byte| (bits << 8) | u128::from(*byte));
    let hex = format!(
        "{:032x}",
        (bits & !(0xf << 76) & !(0x3 << 62)) | (0x4 << 76) | (0x2 << 62)
    );
    format!(
        "{}-{}-{}-{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..]
    )
}
