//! Works out what trunk would hold, layer by layer.

use qrspi_model::{Found, LayerName, Oid, Result};

use crate::task::TicketContext;

/// A layer, and the tree that trunk would have with the stack merged up to there.
pub(super) type LayerTree = (LayerName, Oid);

/// The trees of the open layers up to `top`, merged onto the commit `onto`. A layer that conflicts
/// is left out. A `whole` landing leaves some documents off trunk.
pub(super) fn up_to(
    cx: &TicketContext<'_>,
    top: LayerName,
    onto: &Oid,
    whole: bool,
) -> Result<Vec<LayerTree>> {
    let layers = cx.snapshot.layers.iter();
    let ledger = cx.ledger();
    let layers = layers.filter(|it| it.found == Found::Alone && !ledger.is_below(top, it.name));
    let spans: Vec<_> = layers.clone().map(|layer| &layer.span).collect();
    let mut left_off = Vec::new();
    if whole {
        left_off = ledger.left_off_trunk(cx.snapshot.policy.keep_artifacts);
    }
    let mut trees = Vec::new();
    for (layer, tree) in layers.zip(cx.objects.merge_stack(&spans, onto)?) {
        if let Some(tree) = tree {
            let tree = cx.objects.with_paths_of(&tree, onto, &left_off)?;
            cx.unpublished().hold(&tree)?;
            trees.push((layer.name, tree));
        }
    }
    Ok(trees)
}
