//! The GraphQL operations, typed against the schema.

// A query selects a field to be valid, or to say that it worked, which the code need not read.
#![allow(dead_code, clippy::upper_case_acronyms)]

use graphql_client::GraphQLQuery;
use qrspi_model::Oid as GitObjectID;

use crate::text::Time as DateTime;

type URI = String;
type HTML = String;
/// Documented as a string.
type BigInt = serde_json::Value;

macro_rules! operations {
    ($($path:tt: $($name:ident)+;)+) => {$($(
        #[derive(GraphQLQuery)]
        #[graphql(
            schema_path = "src/github/schema.graphql",
            query_path = $path,
            response_derives = "PartialEq",
            variables_derives = "Clone",
            fragments_other_variant = "true",
            skip_serializing_none
        )]
        pub struct $name;
    )+)+};
}

operations! {
    "src/github/queries/pull_requests.graphql": PullRequests;
    "src/github/queries/threads.graphql": Threads;
    "src/github/queries/rules.graphql": RulesOf;
    "src/github/queries/checks_on.graphql": ChecksOn;
    "src/github/queries/locate.graphql": Locate;
    "src/github/queries/repository.graphql":
        Repository Viewer Protection NewestPr RecentlyChanged OpenFrom OpenInto TeamMembers;
    "src/github/queries/mutations.graphql":
        Open SetBase SetBody MarkDraft MarkReady Close Reopen AddComment AddReply AddReview
        Resolve Merge Enqueue Dequeue;
    "src/github/queries/request_reviews.graphql": RequestReviews;
    "src/github/queries/issues.graphql": OpenIssues IssuesByNumber IssueHistory;
    "src/github/queries/issue_lookups.graphql": IssueSettings Me IssueComments MadeIssues IssueDiscussion;
    "src/github/queries/issue_writes.graphql":
        CreateIssue CloseIssue EditComment CreateLabel Label Unlabel Assign;
    "src/github/queries/sub_issues.graphql": ParentOf AddSubIssue;
    "src/github/queries/add_blocker.graphql": AddBlocker;
}
