//! Judges `qrspi review` with a verdict, so that it does only what the reviewer meant.

use qrspi_model::{
    ChangeRequestMode, Denied, LayerName, Ledger, Oid, Snapshot, Verdict, VerdictRequest,
};

use crate::judge::judge;
use crate::review::trust::same_login;
use crate::stack::LayerView;

/// The layers that get the verdict.
pub(super) fn decide(
    snapshot: &Snapshot,
    ledger: &Ledger,
    request: &VerdictRequest,
) -> Result<Vec<LayerName>, Denied> {
    let stack = judge(snapshot, ledger);
    let named = request.layers.iter().filter_map(|name| stack.layer(*name));
    let mut layers: Vec<_> = named.collect();
    match request.verdict {
        Verdict::Comment => return Ok(request.layers.clone()),
        _ if request.is_named => {}
        Verdict::Approve => {
            let requested: Vec<_> = layers
                .extract_if(.., |layer| {
                    awaits_request_of(&request.reviewer, ledger, layer)
                })
                .collect();
            if let ([], [first, ..]) = (&layers[..], &requested[..]) {
                return Err(Denied::WouldWithdraw(first.name));
            }
        }
        Verdict::RequestChanges => {
            let resets = snapshot.policy.change_request == ChangeRequestMode::Reset;
            if let Some(layer) = layers
                .iter()
                .find(|it| resets && ledger.is_built_on(it.name))
            {
                return Err(Denied::WouldReset(layer.name));
            }
        }
    }
    let unseen: Vec<_> = layers.iter().filter_map(|it| news(request, it)).collect();
    if !unseen.is_empty() {
        return Err(Denied::Unseen(unseen));
    }
    Ok(layers.iter().map(|layer| layer.name).collect())
}

/// Whether `reviewer` has requested changes on `layer`, and had no answer yet.
fn awaits_request_of(reviewer: &str, ledger: &Ledger, layer: &LayerView<'_>) -> bool {
    let requests = layer.review.verdicts.requests.iter().map(|it| it.comment);
    requests
        .filter(|it| it.author.is_viewer || same_login(&it.author.login, reviewer))
        .any(|request| !ledger.handled.contains(&request.id))
}

/// `layer` with the head that the reviewer was shown and its present one, if they have not seen its
/// content. A clean restack is nothing new.
fn news(request: &VerdictRequest, layer: &LayerView<'_>) -> Option<(LayerName, Option<Oid>, Oid)> {
    let shown = request.shown.as_ref()?.get(&layer.name);
    if shown.is_some_and(|shown| shown.content == layer.facts.content) {
        return None;
    }
    let head = layer.facts.span.head.clone();
    Some((layer.name, shown.map(|shown| shown.head.clone()), head))
}
