//! Makes and changes issues. Each write looks first, and changes only what differs.

use qrspi_model::{Error, Link, NewTicket, Progress, Result, TicketId, TicketStatus};
use ring::digest::{SHA256, digest};

use super::Linear;
use super::error::{LinearError, incomplete};
use super::queries::locate::LocateIssue as Located;
use super::queries::update::IssueUpdateInput as Change;
use super::queries::{self, attach, block, create, update, viewer};
use super::scope::keys;
use super::settings::same_name;

impl Linear {
    fn existing_issue(&self, id: &TicketId) -> Result<Located> {
        self.locate(&id.to_string())?.ok_or_else(|| id.unknown())
    }

    fn update(&self, issue: &Located, input: Change) -> Result<()> {
        self.mutate::<queries::Update>(update::Variables {
            id: issue.id.clone(),
            input,
        })
        .map(drop)
    }

    pub(super) fn create_issue(&self, new: &NewTicket) -> Result<TicketId> {
        let scope = self.resolve_scope()?;
        let parent = match &new.parent {
            Some(parent) => Some(self.existing_issue(parent)?),
            None => None,
        };
        let parents_team = parent
            .as_ref()
            .and_then(|parent| scope.teams.iter().find(|team| team.id == parent.team.id));
        let team = match (parents_team, scope.teams.as_slice()) {
            (Some(team), _) | (None, [team]) => team,
            (None, teams) => {
                let keys = keys(teams).join(", ");
                let hint = format!("set the tracker's team to one of: {keys}");
                return Err(Error::usage("several teams are in scope").hint(hint));
            }
        };
        let mut projects = scope.projects_of(team);
        if projects.len() > 1 {
            let message = format!("team {} has several projects of that name", team.key);
            return Err(Error::usage(message).hint("rename all but one"));
        }
        let id = uuid(&format!("issue {}", new.key));
        let made = self.mutate::<queries::Create>(create::Variables {
            id: id.clone(),
            team: team.id.clone(),
            title: new.text.title.clone(),
            body: new.text.body.clone(),
            parent: parent.map(|parent| parent.id),
            project: projects.pop(),
            labels: scope.label_of(team).map(|label| vec![label]),
        });
        let identifier = match made {
            Ok(data) => data.issue_create.issue.ok_or_else(incomplete)?.identifier,
            // The id was taken by an earlier try, or this one worked and its reply was lost.
            Err(error) => match self.locate(&id) {
                Ok(Some(issue)) => issue.identifier,
                _ => return Err(error),
            },
        };
        identifier.parse()
    }

    pub(super) fn add_blocker(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        let blocked = self.existing_issue(id)?.id;
        let blocker = self.existing_issue(blocker)?.id;
        let is_related = || {
            self.whole_issue(&blocked)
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
            self.mutate::<queries::Block>(variables).map(drop)
        };
        let Err(error) = add(Some(uuid(&format!("relation {blocker} {blocked}")))) else {
            return Ok(());
        };
        match is_related() {
            Ok(true) => Ok(()),
            // A relation that somebody removed may have kept its id.
            Ok(false) if LinearError::IdTaken.caused(&error) => add(None),
            _ => Err(error),
        }
    }

    pub(super) fn select_issue(&self, id: &TicketId) -> Result<()> {
        let issue = self.existing_issue(id)?;
        let mut change = Change::default();
        if !same_name(&issue.state.name, &self.statuses.selected) {
            change.state_id = Some(self.state(&issue.team.key, &self.statuses.selected)?);
        }
        if issue.assignee.is_none() && issue.delegate.is_none() {
            let viewer = self.query::<queries::Viewer>(viewer::Variables)?.viewer;
            // An app can be a delegate, but not an assignee.
            if viewer.app {
                change.delegate_id = Some(viewer.id);
            } else {
                change.assignee_id = Some(viewer.id);
            }
        } else if change.state_id.is_none() {
            return Ok(());
        }
        self.update(&issue, change)
    }

    pub(super) fn report_progress(
        &self,
        id: &TicketId,
        progress: Progress,
        links: &[Link],
    ) -> Result<()> {
        let issue = self.existing_issue(id)?;
        let name = self.statuses.name(progress);
        let has_status =
            match self
                .statuses
                .status(&issue.state.name, &issue.state.type_, issue.trashed)
            {
                // Any other status would undo a person's decision.
                TicketStatus::Cancelled => return Ok(()),
                TicketStatus::Done => progress == Progress::Done,
                _ => same_name(&issue.state.name, name),
            };
        // The status is set last, since it shows that the report is complete. A link that is
        // refused for good does not hold it back.
        let attached = links.iter().try_for_each(|link| self.attach(&issue, link));
        if !has_status && !attached.as_ref().is_err_and(Error::is_retryable) {
            let state_id = Some(self.state(&issue.team.key, name)?);
            let change = Change {
                state_id,
                ..Change::default()
            };
            self.update(&issue, change)?;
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
        self.mutate::<queries::Attach>(variables).map(drop)
    }
}

/// A UUID that depends only on `name`. It is marked as a random one, since Linear takes no other
/// kind.
fn uuid(name: &str) -> String {
    let hash = digest(&SHA256, format!("qrspi {name}").as_bytes());
    let mut bytes = hash.as_ref()[..16].to_vec();
    bytes[6] = (bytes[6] & 0x0f) | 0x40; // Version 4.
    bytes[8] = (bytes[8] & 0x3f) | 0x80; // The variant of RFC 9562.
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

#[cfg(test)]
mod tests {
    /// A retry by any version of qrspi must find the issue that an earlier try made.
    #[test]
    fn the_uuid_of_a_name_never_changes() {
        assert_eq!(
            super::uuid("issue a"),
            "574f24c2-835d-497d-a168-2fbb23615ec8"
        );
    }
}
