//! The GraphQL operations, typed against the schema.

// Several operations select the same shape, which is read into one type in `records`, not one for
// each.
#![allow(dead_code)]

use graphql_client::GraphQLQuery;

type DateTime = String;

macro_rules! operations {
    ($($path:tt: $($name:ident)+;)+) => {$($(
        #[derive(GraphQLQuery)]
        #[graphql(
            schema_path = "src/linear/schema.graphql",
            query_path = $path,
            variables_derives = "Clone, Default",
            skip_serializing_none
        )]
        pub struct $name;
    )+)+};
}

operations! {
    "src/linear/queries/issues.graphql": Issues;
    "src/linear/queries/lookups.graphql": Locate Viewer Teams Projects Labels States Discussion;
    "src/linear/queries/mutations.graphql": Create Update Block Attach;
}
